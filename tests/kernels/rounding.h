#pragma once

// Rounding to 16 bits on the host: to the nearest and ties to even, as a GPU does.

#include <bit>
#include <cstdint>

#include "kernels/precision.h"

namespace berth {

constexpr uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffff) > 0x7f800000) return 0x7fff;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

constexpr uint16_t to_fp16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t bits = std::bit_cast<uint32_t>(value) & 0x7fffffff;
  const auto magnitude = std::bit_cast<float>(bits);
  if (bits > 0x7f800000) return 0x7fff;
  if (magnitude >= 65520) return sign | 0x7c00;
  // Floats just above a half are 2⁻²⁴ apart, as fp16's subnormals are, so the addition rounds.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7ff);
  return sign | (bits - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
}

// `dtype` is bf16 or fp16.
constexpr uint16_t to_16_bits(DType dtype, float value) {
  return dtype == DType::kBF16 ? to_bf16(value) : to_fp16(value);
}

}  // namespace berth
