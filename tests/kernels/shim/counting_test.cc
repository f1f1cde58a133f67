// The shim's counts, on work that is short enough to count by eye.

#include "tests/kernels/shim/counting.h"

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <array>

#include "common/units.h"
#include "kernels/cuda/graphs.h"
#include "kernels/device.h"
#include "tests/kernels/cuda_host.h"

namespace berth::test {
namespace {

TEST(GpuCountsTest, AGraphsLaunchesCountOnceAtEachReplay) {
  constexpr int64_t kOps = cuda::GraphCache::kFewestOps;
  const auto backend = open_cuda_host_backend();
  Device device(*backend, 5 * kMiB);
  const Tensor x = device.arena().tensor(DType::kF32, 1, 1);
  const Tensor y = device.arena().like(x);
  // Op by op, then captured, then replayed.
  for (const int64_t outside : {kOps + 2, int64_t{2}, int64_t{2}}) {
    const GpuCounts before = gpu_counts();
    device.enter(Phase::kForward);
    for (int64_t i = 0; i < kOps; ++i) device.run(Activate{x});
    device.enter(Phase::kHead);
    device.run(Zero{x});
    device.run(Matmul{.c = y, .a = x, .b = x});
    const GpuCounts counted = gpu_counts() - before;
    EXPECT_EQ(counted.launches, kOps + 2);
    EXPECT_EQ(counted.launches_outside_graphs, outside);
  }
}

TEST(GpuCountsTest, OnlyAWaitForNewWorkIsADrain) {
  const auto backend = open_cuda_host_backend();
  Device device(*backend, kMiB);
  const Tensor x = device.arena().tensor(DType::kF32, 1, 3);
  std::array<float, 3> values{};
  const GpuCounts before = gpu_counts();
  device.upload(x, values.data());
  backend->wait();
  backend->wait();
  EXPECT_EQ((gpu_counts() - before).drains, 1);
  device.download(values.data(), x.slice_cols(0, 2));
  const GpuCounts counted = gpu_counts() - before;
  EXPECT_EQ(counted.drains, 2);
  EXPECT_EQ(counted.copies, 2);
  EXPECT_EQ(counted.copied_bytes, 12 + 8);
  EXPECT_EQ(counted.launches, 0);
}

// Any touch of the arena would end the process.
TEST(OnlyCountingTest, TouchesNoMemoryAndGivesZeros) {
  const auto backend = open_cuda_host_backend();
  const OnlyCounting only_counting;
  Device device(*backend, 3 * kGiB);
  const Tensor x = device.arena().tensor(DType::kF32, 16'384, 16'384);
  const Tensor y = device.arena().like(x);
  EXPECT_TRUE(is_unbacked(y.data));
  float value = 7;
  device.run(Zero{x});
  device.upload(x.view(0, 1, 1), &value);
  device.run(Activate{x});
  device.run(Matmul{.c = y, .a = x, .b = x});
  device.download(&value, y.view(0, 1, 1));
  EXPECT_EQ(value, 0);
}

}  // namespace
}  // namespace berth::test
