#pragma once

// What a rank may still take from its GPU once it is warm and has its arena. There is no CUDA in
// this, so that the planner can hold it back.

#include <cstdint>

#include "common/units.h"

namespace berth::cuda {

// cuBLASLt and cuDNN load a kernel when some shape first needs it, which no warming up can foresee
// entirely.
inline constexpr int64_t kLateLoadingBytes = 256 * kMiB;

// All of a rank's graphs hold no more ops than this, and each is allowed 8 KiB.
inline constexpr int64_t kMostOpsInGraphs = 8192;
inline constexpr int64_t kGraphBytes = kMostOpsInGraphs * 8 * kKiB;

inline constexpr int64_t kSpareBytes = kLateLoadingBytes + kGraphBytes;

}  // namespace berth::cuda
