#include "engine/checkpoint/pretrained.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/error.h"
#include "engine/checkpoint/head_choice.h"
#include "engine/checkpoint/safetensors.h"
#include "engine/keys.h"
#include "engine/model/folder.h"

namespace berth {
namespace {

using StoredTensor = SafetensorsReader::Entry;

// A checkpoint of the bare encoder has no prefix, and old ones call a norm's terms gamma and beta.
const StoredTensor* find_stored(const SafetensorsReader& reader, const std::string& name) {
  std::vector<std::string> spellings{name};
  const std::string module = name.substr(0, name.rfind('.'));
  if (module.ends_with("LayerNorm")) {
    spellings.push_back(module + (name.ends_with("weight") ? ".gamma" : ".beta"));
  }
  for (const std::string& spelling : spellings) {
    const size_t prefix = spelling.starts_with(kBodyPrefix) ? kBodyPrefix.size() : 0;
    for (const std::string& candidate : {spelling, spelling.substr(prefix)}) {
      const auto found = reader.entries().find(candidate);
      if (found != reader.entries().end()) return &found->second;
    }
  }
  return nullptr;
}

bool has_pooler(const SafetensorsReader& reader) {
  return find_stored(reader, std::string(kPoolerPrefix) + "dense.weight") != nullptr;
}

// The outputs of the checkpoint's own head, or 0. A tagger's has no pooler, and is no use here.
int64_t stored_head_outputs(const SafetensorsReader& reader) {
  const StoredTensor* weight = find_stored(reader, std::string(kClassifierPrefix) + "weight");
  return weight != nullptr && weight->shape.size() == 2 && has_pooler(reader) ? weight->shape[0]
                                                                              : 0;
}

// Where a parameter's values come from, or null if it starts anew.
const StoredTensor* source_of(const SafetensorsReader& reader, const v1::PreparedJob& job,
                              const NamedParameter& named) {
  if (named.name.starts_with(kClassifierPrefix) && job.head_rows().empty()) return nullptr;
  if (named.name.starts_with(kPoolerPrefix) && !has_pooler(reader)) return nullptr;
  const StoredTensor* stored = find_stored(reader, named.name);
  if (stored == nullptr) bad_input("the model's {} lacks the tensor {}", kWeightsFile, named.name);
  reader.expect(*stored, named.shape);
  return stored;
}

// A standard normal number, by the Box-Muller transform of the key's two halves.
double normal_from_key(uint64_t key) {
  const double radius = std::sqrt(-2 * std::log((static_cast<double>(key >> 32) + 1) * 0x1p-32));
  return radius * std::cos(2 * std::numbers::pi * static_cast<uint32_t>(key) * 0x1p-32);
}

uint64_t new_weights_key(int64_t seed, const std::string& name) {
  uint64_t key = root_key(seed, RandomUse::kNewWeights);
  for (const unsigned char letter : name) key = derive_key(key, letter);
  return key;
}

// Calls visit(first, piece, buffer) for successive pieces of a contiguous fp32 tensor, with
// `buffer` as long as the piece.
template <typename Visit>
void for_each_piece(const Tensor& tensor, const Visit& visit) {
  constexpr int64_t kPieceFloats = 1 << 18;
  std::vector<float> buffer(std::min(kPieceFloats, tensor.size()));
  for (int64_t first = 0; first < tensor.size(); first += kPieceFloats) {
    const int64_t count = std::min(kPieceFloats, tensor.size() - first);
    visit(first, tensor.view(first, 1, count), std::span(buffer).first(count));
  }
}

void load_stored(Device& device, Tensor to, const SafetensorsReader& reader,
                 const StoredTensor& stored, int64_t offset = 0) {
  for_each_piece(to, [&](int64_t first, Tensor piece, std::span<float> buffer) {
    reader.read(stored, offset + first, buffer);
    device.upload(piece, buffer.data());
  });
}

void load_random(Device& device, Tensor to, uint64_t key, double deviation) {
  for_each_piece(to, [&](int64_t first, Tensor piece, std::span<float> buffer) {
    for (float& value : buffer) {
      value = static_cast<float>(deviation * normal_from_key(derive_key(key, first++)));
    }
    device.upload(piece, buffer.data());
  });
}

}  // namespace

void inspect_pretrained(const fs::path& model_dir, v1::PreparedJob& job) {
  const SafetensorsReader reader(model_dir / kWeightsFile);
  choose_head(stored_head_outputs(reader), job);
  if (!has_pooler(reader)) job.add_notes("The model has no pooler, so it gets a new one.");

  Device dry(DeviceTraits{});
  const Model model(config_for_job(job), DType::kF32, dry);
  for (const NamedParameter& named : model.parameters().named()) source_of(reader, job, named);
}

void load_pretrained(const fs::path& model_dir, const v1::PreparedJob& job, const Model& model,
                     Device& device) {
  const SafetensorsReader reader(model_dir / kWeightsFile);
  for (const NamedParameter& named : model.parameters().named()) {
    const Tensor& value = named.parameter.value;
    const StoredTensor* stored = source_of(reader, job, named);
    if (stored == nullptr) {
      const double deviation = named.shape.size() == 2 ? model.config().initializer_range : 0;
      load_random(device, value, new_weights_key(job.job().seed(), named.name), deviation);
    } else if (named.name.starts_with(kClassifierPrefix)) {
      const int64_t per_output = value.size() / job.head_rows_size();
      for (int output = 0; output < job.head_rows_size(); ++output) {
        load_stored(device, value.view(output * per_output, 1, per_output), reader, *stored,
                    job.head_rows(output) * per_output);
      }
    } else {
      load_stored(device, value, reader, *stored);
    }
  }
  const Parameter& all = model.parameters().all();
  if (all.low.dtype != DType::kF32) device.run(Copy{.out = all.low, .in = all.value});
}

void save_pretrained(const fs::path& output_dir, const fs::path& model_dir,
                     const v1::PreparedJob& job, const Model& model, Device& device) {
  std::vector<SafetensorsWriter::Entry> entries;
  for (const NamedParameter& named : model.parameters().named()) {
    entries.push_back({named.name, named.shape});
  }
  SafetensorsWriter writer(output_dir / kWeightsFile, entries);
  for (const NamedParameter& named : model.parameters().named()) {
    for_each_piece(named.parameter.value, [&](int64_t /*first*/, Tensor piece,
                                              std::span<float> buffer) {
      device.download(buffer.data(), piece);
      // A step's loss is from before its update, so nothing has yet vouched for the last one.
      if (!std::all_of(buffer.begin(), buffer.end(), [](float x) { return std::isfinite(x); })) {
        fail(ErrorKind::kDiverged,
             "training diverged in the last step: {} is not finite; try a lower learning_rate",
             named.name);
      }
      writer.append(buffer);
    });
  }

  write_file(output_dir / kConfigFile, finetuned_config_json(job));
  for (const char* name : kTokenizerFiles) {
    if (fs::exists(model_dir / name)) write_file(output_dir / name, read_file(model_dir / name));
  }
}

}  // namespace berth
