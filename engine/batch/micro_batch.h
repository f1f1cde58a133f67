#ifndef BERTH_ENGINE_BATCH_MICRO_BATCH_H_
#define BERTH_ENGINE_BATCH_MICRO_BATCH_H_

#include <cstdint>
#include <vector>

#include "engine/data/token_file.h"
#include "kernels/device.h"

namespace berth {

// All that a micro-batch's memory depends on. It grows with each of the three.
struct BatchShape {
  int64_t tokens = 0;
  int64_t rows = 0;
  int32_t longest = 0;
};

struct BatchRow {
  Example example;
  uint64_t key = 0;  // See example_key().
};

// Rows that go through the model together.
struct MicroBatch {
  BatchShape shape;
  std::vector<BatchRow> rows;  // A dry device needs none.

  void add(const BatchRow& row);
};

// Some of a micro-batch's tokens, example after example.
struct TokenSet {
  Tensor offsets;  // i32 [1, rows + 1]: where each example's tokens start.
  Tensor keys;     // u64 [1, tokens]: for dropout.

  int64_t count() const { return keys.cols; }
};

// A micro-batch on the device, its rows end to end with no padding.
struct PackedBatch {
  BatchShape shape;
  Tensor ids;        // i32 [1, tokens]
  Tensor types;      // i32 [1, tokens]
  Tensor positions;  // i32 [1, tokens]
  Tensor classes;    // i32 [1, rows]
  Tensor scores;     // f32 [1, rows]
  TokenSet all_tokens;
  TokenSet first_tokens;

  // Where each example's first token is among all the tokens.
  Tensor first_token_indices() const { return all_tokens.offsets.slice_cols(0, shape.rows); }
};

// The tensors come from the device's arena.
PackedBatch upload_batch(Device& device, const MicroBatch& batch);

}  // namespace berth

#endif  // BERTH_ENGINE_BATCH_MICRO_BATCH_H_
