// Random contents, written in each stored format, are read back as they were.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "engine/hf/safetensors.h"
#include "engine/hf/torch_file.h"
#include "engine/train/checkpoint/manifest.h"

namespace berth {
namespace {

using namespace std::string_literals;

class RoundTrip : public ::testing::Test {
 protected:
  int64_t draw(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  // It ends in `unique`, after whatever JSON has to escape or could take for its own.
  std::string awkward_name(int64_t unique) {
    constexpr std::array kParts = {"\"", "\\", "\n", "[[[[[[[[[[[[[[[[[", "{", ",", "é", "😀", "a"};
    std::string name;
    for (int64_t i = draw(0, 6); i > 0; --i) name += kParts.at(draw(0, kParts.size() - 1));
    return name + std::to_string(unique);
  }

  std::vector<float> random_values(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::normal_distribution<float>()(random_);
    return values;
  }

  // Reads the tensor in two pieces that meet anywhere.
  std::vector<float> read_tensor(const TensorFile& file, const StateTensor& tensor) {
    const TensorFile::Entry& entry = file.entries().at(tensor.name);
    file.expect(entry, tensor.shape);
    std::vector<float> values(tensor.shape[0] * tensor.shape[1]);
    const int64_t cut = draw(1, std::ssize(values));
    file.read(entry, 0, std::span(values).first(cut));
    if (cut < std::ssize(values)) file.read(entry, cut, std::span(values).subspan(cut));
    return values;
  }

  std::mt19937_64 random_{7};
  TempDir folder_;
};

TEST_F(RoundTrip, Safetensors) {
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<StateTensor> tensors;
    for (int64_t i = draw(1, 5); i > 0; --i) {
      tensors.push_back({awkward_name(i), {draw(1, 9), draw(1, 9)}});
    }
    const fs::path path = folder_.path() / std::to_string(trial);
    SafetensorsWriter writer(path, tensors);
    std::map<std::string, std::vector<float>> written;
    for (const auto& [name, shape] : tensors) {
      writer.append(written[name] = random_values(shape[0] * shape[1]));
    }
    const SafetensorsReader reader(path);
    ASSERT_EQ(reader.entries().size(), tensors.size());
    for (const StateTensor& tensor : tensors) {
      ASSERT_EQ(read_tensor(reader, tensor), written[tensor.name]) << trial;
    }
  }
}

template <typename Value>
std::string bytes_of_values(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

// torch.save's older form of one matrix that is a view of `storage`.
std::string older_torch_file(const StateTensor& tensor, int64_t offset,
                             const std::vector<int64_t>& strides,
                             const std::vector<float>& storage) {
  const auto word = [](int64_t n) { return bytes_of_values<int32_t>({static_cast<int32_t>(n)}); };
  const auto text = [&](const std::string& s) { return "X" + word(std::ssize(s)) + s; };
  const auto pair = [&](const auto& two) { return "(J" + word(two[0]) + "J" + word(two[1]) + "t"; };
  return "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N.}"s + text(tensor.name) +
         "ctorch._utils\n_rebuild_tensor_v2\n((" + text("storage") + "ctorch\nFloatStorage\n" +
         text("key") + "tQJ" + word(offset) + pair(tensor.shape) + pair(strides) + "tRs.]" +
         text("key") + "a." + bytes_of_values<int64_t>({std::ssize(storage)}) +
         bytes_of_values(storage);
}

TEST_F(RoundTrip, AnyViewInATorchFile) {
  for (int trial = 0; trial < 300; ++trial) {
    const StateTensor tensor{awkward_name(trial), {draw(1, 6), draw(1, 6)}};
    const std::vector<int64_t> strides = {draw(0, 8), draw(0, 8)};
    const int64_t offset = draw(0, 5);
    const std::vector<float> storage = random_values(100);
    std::vector<float> expected;
    for (int64_t row = 0; row < tensor.shape[0]; ++row) {
      for (int64_t col = 0; col < tensor.shape[1]; ++col) {
        expected.push_back(storage.at(offset + row * strides[0] + col * strides[1]));
      }
    }
    const fs::path path = folder_.path() / std::to_string(trial);
    write_file(path, older_torch_file(tensor, offset, strides, storage));
    ASSERT_EQ(read_tensor(TorchReader(path), tensor), expected) << trial;
  }
}

TEST_F(RoundTrip, ACheckpointsManifest) {
  for (int trial = 0; trial < 20; ++trial) {
    Checkpoint saved{.folder = folder_.path(),
                     .step = draw(1, int64_t{1} << 40),
                     .total_steps = draw(1, int64_t{1} << 40),
                     .job = fmt::format(R"({{"seed":{}}})", draw(0, int64_t{1} << 62)),
                     .totals = fmt::format(R"({{"tokens":{}}})", draw(0, 1000))};
    saved.plan.set_parameters(draw(0, int64_t{1} << 62));
    saved.plan.set_predicted_step_seconds(random_values(1)[0]);
    saved.plan.mutable_data()->add_labels(awkward_name(trial));
    if (trial % 2 == 0) saved.loss_scale = {1024, static_cast<int32_t>(draw(0, 2000))};
    saved.files.push_back({awkward_name(trial), draw(0, int64_t{1} << 40), "digest"});
    write_manifest(saved);

    const Checkpoint read = read_manifest(folder_.path(), saved.step);
    ASSERT_EQ(read.damage, "");
    const auto fields = [](const Checkpoint& c) {
      return std::tuple(c.step, c.total_steps, c.job, c.totals, c.plan.DebugString(), c.loss_scale,
                        c.files.at(0).name, c.files.at(0).bytes);
    };
    ASSERT_EQ(fields(read), fields(saved));
  }
}

}  // namespace
}  // namespace berth
