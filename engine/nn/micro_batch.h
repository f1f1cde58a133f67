#pragma once

#include <cstdint>
#include <vector>

#include "engine/nn/example.h"
#include "engine/nn/spec.h"
#include "kernels/device.h"
#include "kernels/random.h"

namespace berth {

// All that a micro-batch's memory depends on. It grows with each of the first three.
struct BatchShape {
  int64_t tokens = 0;
  int64_t rows = 0;
  int32_t longest = 0;
  int64_t padding = 0;  // Up to so many of the tokens, at the end, belong to no row.
};

struct BatchRow {
  Example example;
  uint64_t key = 0;   // See example_key().
  int32_t place = 0;  // In its global batch.

  // It follows from the token's place in the row, so a row's texts get different masks.
  uint64_t token_key(int32_t token) const { return derive_key(key, token); }
};

// Rows that go through the model together.
struct MicroBatch {
  BatchShape shape;
  std::vector<BatchRow> rows;  // A dry device needs none.
  uint64_t batch_key = 0;      // For the masks that all of a global batch's rows share.

  void add(const BatchRow& row);
  // Without its rows, the most that its shape allows.
  int64_t texts(const ModelSpec& config) const;
};

// Some of a micro-batch's tokens, text after text.
struct TokenSet {
  Tensor offsets;       // i32 [1, texts + 1]: where each text's tokens start.
  Tensor keys;          // u64 [1, tokens]: for dropout.
  int64_t padding = 0;  // See BatchShape.

  int64_t count() const { return keys.cols; }
  // Comes before an op that sets only the texts' rows of a gradient with a row for each token, so
  // that the padding adds nothing to any weight's.
  void clear_padding(Device& device, Tensor per_token) const;
};

// A micro-batch on the device, its texts end to end. A text is what attention works
// within: a whole row, unless ModelSpec::row_texts says otherwise.
struct PackedBatch {
  BatchShape shape;
  Tensor ids;        // i32 [1, tokens]
  Tensor types;      // i32 [1, tokens]
  Tensor positions;  // i32 [1, tokens]
  TokenSet all_tokens;
  // The one token of each text that a head may read, and where each is among all the tokens.
  TokenSet picked_tokens;
  Tensor picked_indices;  // i32 [1, texts]
  // i32 [1, tokens]: which of those each token is, from 1, or else 0. Only where a head picks.
  Tensor picked_numbers;
  Tensor token_scales;  // f32 [1, tokens]. Only under token dropout.
  // i32 [1, tokens * taps]: the tokens that a convolution reads for each, or -1 beyond its text.
  Tensor neighbours;
  // Only under relative positions, for each distance from 1 - longest to longest - 1:
  Tensor buckets;      // i32 [1, distances]
  Tensor bucket_keys;  // u64 [1, distances]: for dropout.
};

// The tensors come from the device's arena, and arrive in one copy.
PackedBatch upload_batch(Device& device, const MicroBatch& batch, const ModelSpec& config);

// A row of `size` values, from the arena. Those that `values` lacks, as on a dry device, are zero.
template <typename T>
Tensor upload_vector(Device& device, DType dtype, int64_t size, std::vector<T> values) {
  const Tensor tensor = device.arena().tensor(dtype, 1, size);
  if (!device.is_dry()) values.resize(size);
  device.upload(tensor, values.data());
  return tensor;
}

}  // namespace berth
