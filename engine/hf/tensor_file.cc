#include "engine/hf/tensor_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "common/error.h"
#include "common/units.h"
#include "engine/hf/folder.h"
#include "kernels/precision.h"

namespace berth {
namespace {

static_assert(std::endian::native == std::endian::little, "weight files are little-endian");

// One dimension of a rectangle that is being gathered from a file.
struct GatherAxis {
  int64_t count = 0;
  int64_t stride_in_file = 0;
  int64_t stride_in_memory = 0;
};

}  // namespace

TensorFile::TensorFile(const fs::path& path)
    : file_(File::open(path)),
      name_("the model's " +
            (path.filename() == kWeightsHeaderFile ? path.stem() : path.filename()).string()) {}

void TensorFile::add(Entry entry) {
  Entry& place = entries_[entry.name];
  place = std::move(entry);
}

void TensorFile::expect(const Entry& entry, const std::vector<int64_t>& shape) const {
  if (entry.shape != shape) {
    bad_input("{} has {} with shape [{}], but config.json calls for [{}]", name_, entry.name,
              fmt::join(entry.shape, ", "), fmt::join(shape, ", "));
  }
  if (entry.dtype != "F32" && entry.dtype != "F16" && entry.dtype != "BF16") {
    bad_input("{} has {} in {}; berth reads F32, F16 and BF16", name_, entry.name, entry.dtype);
  }
  const int64_t bytes = element_count(shape) * (entry.dtype == "F32" ? 4 : 2);
  if (entry.strides.empty() && entry.bytes != bytes) {
    bad_input("{} is damaged: the size of {} does not match its shape", name_, entry.name);
  }
}

void TensorFile::read(const Entry& entry, int64_t first, std::span<float> values) const {
  if (entry.strides.empty()) {
    read_adjacent(entry, first, values);
  } else {
    read_strided(entry, first, values);
  }
}

void TensorFile::read_adjacent(const Entry& entry, int64_t first, std::span<float> values) const {
  if (entry.dtype == "F32") {
    file_.read_at(entry.offset + 4 * first, values.data(), values.size_bytes());
    return;
  }
  std::vector<uint16_t> narrow(values.size());
  file_.read_at(entry.offset + 2 * first, narrow.data(), 2 * narrow.size());
  std::transform(narrow.begin(), narrow.end(), values.begin(),
                 entry.dtype == "BF16" ? from_bf16 : from_fp16);
}

// Gathers the rows that hold the values, in runs along whichever axis is denser in the file. A
// vector counts as a column.
void TensorFile::read_strided(const Entry& entry, int64_t first, std::span<float> values) const {
  constexpr int64_t kLongestRun = 64 << 10;
  const bool matrix = entry.shape.size() == 2;
  const int64_t cols = matrix ? entry.shape[1] : 1;
  const int64_t first_row = first / cols;
  const int64_t rows = ceil_div(first + std::ssize(values), cols) - first_row;
  GatherAxis along{rows, entry.strides[0], cols};
  GatherAxis across{cols, matrix ? entry.strides[1] : 0, 1};
  if (matrix && across.stride_in_file < along.stride_in_file) std::swap(along, across);

  const int64_t per_run = ceil_div(kLongestRun, std::max<int64_t>(along.stride_in_file, 1));
  std::vector<float> gathered(rows * cols);
  std::vector<float> run;
  for (int64_t line = 0; line < across.count; ++line) {
    const int64_t line_start = first_row * entry.strides[0] + line * across.stride_in_file;
    for (int64_t done = 0; done < along.count; done += per_run) {
      const int64_t count = std::min(per_run, along.count - done);
      run.resize((count - 1) * along.stride_in_file + 1);
      read_adjacent(entry, line_start + done * along.stride_in_file, run);
      for (int64_t i = 0; i < count; ++i) {
        gathered[line * across.stride_in_memory + (done + i) * along.stride_in_memory] =
            run[i * along.stride_in_file];
      }
    }
  }
  std::copy_n(gathered.begin() + first % cols, values.size(), values.begin());
}

}  // namespace berth
