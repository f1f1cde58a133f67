#include "engine/batch/micro_batch.h"

#include <algorithm>

#include "kernels/random.h"

namespace berth {
namespace {

// A dry device gets the vector's size from the shape, and no values.
template <typename T>
Tensor upload_vector(Device& device, DType dtype, int64_t size, const std::vector<T>& values) {
  const Tensor tensor = device.arena().tensor(dtype, 1, size);
  device.upload(tensor, values.data());
  return tensor;
}

}  // namespace

void MicroBatch::add(const BatchRow& row) {
  const auto length = static_cast<int32_t>(row.example.ids.size());
  shape = {shape.tokens + length, shape.rows + 1, std::max(shape.longest, length)};
  rows.push_back(row);
}

PackedBatch upload_batch(Device& device, const MicroBatch& batch) {
  std::vector<int32_t> ids, types, positions, classes, offsets{0}, first_offsets{0};
  std::vector<uint64_t> keys, first_keys;
  std::vector<float> scores;
  for (const auto& [example, key] : batch.rows) {
    for (int32_t position = 0; position < std::ssize(example.ids); ++position) {
      ids.push_back(example.ids[position]);
      types.push_back(position >= example.second_segment ? 1 : 0);
      positions.push_back(position);
      keys.push_back(derive_key(key, position));
    }
    classes.push_back(example.class_id);
    scores.push_back(example.score);
    first_keys.push_back(derive_key(key, 0));
    offsets.push_back(static_cast<int32_t>(keys.size()));
    first_offsets.push_back(static_cast<int32_t>(first_keys.size()));
  }

  const auto [tokens, rows, longest] = batch.shape;
  return {.shape = batch.shape,
          .ids = upload_vector(device, DType::kI32, tokens, ids),
          .types = upload_vector(device, DType::kI32, tokens, types),
          .positions = upload_vector(device, DType::kI32, tokens, positions),
          .classes = upload_vector(device, DType::kI32, rows, classes),
          .scores = upload_vector(device, DType::kF32, rows, scores),
          .all_tokens = {upload_vector(device, DType::kI32, rows + 1, offsets),
                         upload_vector(device, DType::kU64, tokens, keys)},
          .first_tokens = {upload_vector(device, DType::kI32, rows + 1, first_offsets),
                           upload_vector(device, DType::kU64, rows, first_keys)}};
}

}  // namespace berth
