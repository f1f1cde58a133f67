#pragma once

#include <cstdint>

#include "kernels/random.h"

namespace berth {

// What a job's seed is used for. The numbers are part of every result.
enum class RandomUse { kRowOrder = 0, kDropout = 1, kNewWeights = 2 };

constexpr uint64_t root_key(int64_t seed, RandomUse use) {
  return derive_key(static_cast<uint64_t>(seed), static_cast<uint64_t>(use));
}

// The key from which all the dropout masks of one row of the data set come, in one step.
// So does any masking of tokens. Validation rows take step 0, and so are always masked alike.
constexpr uint64_t example_key(int64_t seed, int64_t step, int64_t row) {
  return derive_key(derive_key(root_key(seed, RandomUse::kDropout), step), row);
}

}  // namespace berth
