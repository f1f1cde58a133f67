#ifndef BERTH_TESTS_KERNELS_SHIM_GRID_H_
#define BERTH_TESTS_KERNELS_SHIM_GRID_H_

#include <cuda_runtime.h>

#include <functional>

namespace berth::test {

inline constexpr unsigned kMaxBlockThreads = 256;
inline constexpr size_t kMaxSharedBytes = 48 << 10;

// Runs a kernel on this thread, one block at a time, with a fiber for each of the block's threads.
// Each warp goes as far as it can before the next begins, and each lane as far as it can within its
// warp, which is the order that a missing barrier survives least. Shared memory starts as NaN.
// Threads that part ways at a barrier or a shuffle end the process with a message.
void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

// Turns round the order of blocks, warps and lanes in this thread's later grids.
void reverse_grid_order();

}  // namespace berth::test

#endif  // BERTH_TESTS_KERNELS_SHIM_GRID_H_
