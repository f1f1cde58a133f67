#ifndef BERTH_TESTS_KERNELS_BF16_H_
#define BERTH_TESTS_KERNELS_BF16_H_

#include <bit>
#include <cmath>
#include <cstdint>

namespace berth::test {

// Rounds to the nearest, and ties to even.
inline uint16_t to_bf16(float value) {
  if (std::isnan(value)) return 0x7fff;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace berth::test

#endif  // BERTH_TESTS_KERNELS_BF16_H_
