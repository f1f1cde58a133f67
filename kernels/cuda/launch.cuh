#pragma once

// Launching kernels, and a thread's place in its launch. Kernels take ops and tensors by value.
// They use no triple chevrons and no static shared memory, which leaves them plain C++ that the
// tests can compile for the host.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/cuda/bodies.h"
#include "kernels/cuda/runtime.h"

namespace berth::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kBlockWarps = 8;
inline constexpr int kBlockThreads = kBlockWarps * kWarpSize;

inline constexpr int64_t kMostBlocksInY = 65535;
inline constexpr int kUsualSharedBytes = 48 << 10;

struct Grid {
  int64_t x = 1;  // Up to 2³¹ - 1.
  int64_t y = 1;  // Up to kMostBlocksInY.
  int threads = kBlockThreads;
  int shared_bytes = 0;  // More than kUsualSharedBytes only for a GPU that is known to have it.
};

// Every kernel that some launch in the program names.
std::vector<const void*>& kernel_list();

template <auto kKernel>
inline const bool kListed = (kernel_list().push_back(reinterpret_cast<const void*>(kKernel)), true);

template <auto kKernel, typename... Args>
void launch(const Grid& grid, Call call, const Args&... args) {
  static_cast<void>(kListed<kKernel>);
  if (grid.shared_bytes > kUsualSharedBytes) {
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kKernel),
                               cudaFuncAttributeMaxDynamicSharedMemorySize, grid.shared_bytes),
          "asking for shared memory");
  }
  cudaLaunchConfig_t config = {};
  // A grid that is too large stays so, for CUDA to refuse, rather than wrapping round.
  config.gridDim =
      dim3(std::min<int64_t>(grid.x, UINT32_MAX), std::min<int64_t>(grid.y, UINT32_MAX));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = call.stream;
  check(cudaLaunchKernelEx(&config, kKernel, args...), "launching a kernel");
}

// A warpgroup's product needs its tile aligned so.
extern __shared__ __align__(1024) float4 shared_memory[];

// The block's shared memory, which the launch sized for a T.
template <typename T>
__device__ inline T& shared() {
#ifdef __CUDA_ARCH__
  asm volatile("// shared memory: %0" ::"n"(sizeof(T)));  // For scripts/kernel_resources.py.
#endif
  return *reinterpret_cast<T*>(shared_memory);
}

__device__ inline int lane_index() { return threadIdx.x % kWarpSize; }
__device__ inline int warp_index() { return threadIdx.x / kWarpSize; }

// Across a launch of kBlockThreads threads a block.
__device__ inline int64_t global_thread() {
  return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
}
__device__ inline int64_t global_warp() { return global_thread() / kWarpSize; }

}  // namespace berth::cuda
