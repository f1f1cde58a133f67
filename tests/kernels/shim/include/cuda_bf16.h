#ifndef BERTH_TESTS_KERNELS_SHIM_INCLUDE_CUDA_BF16_H_
#define BERTH_TESTS_KERNELS_SHIM_INCLUDE_CUDA_BF16_H_

#include "tests/kernels/bf16.h"

struct __nv_bfloat16 {
  uint16_t bits;
};

inline __nv_bfloat16 __float2bfloat16_rn(float value) { return {berth::test::to_bf16(value)}; }
inline uint16_t __bfloat16_as_ushort(__nv_bfloat16 value) { return value.bits; }

#endif  // BERTH_TESTS_KERNELS_SHIM_INCLUDE_CUDA_BF16_H_
