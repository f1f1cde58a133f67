#include "tests/kernels/cuda_host.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <numeric>

#include "common/error.h"
#include "common/units.h"
#include "kernels/cuda/backend.h"
#include "kernels/cuda/cudnn/module.h"
#include "kernels/device.h"
#include "tests/kernels/op_checker.h"
#include "tests/kernels/shim/grid.h"

namespace berth::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

class CudaHostOpTest : public testing::TestWithParam<OpFamily> {};

TEST_P(CudaHostOpTest, MatchesTheReferenceInEitherOrderOfThreads) {
  EXPECT_THAT(check_family(*open_cuda_host_backend(), GetParam(),
                           {.poison_guards = true, .between_runs = reverse_grid_order}),
              IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Ops, CudaHostOpTest, testing::ValuesIn(op_families()),
                         testing::PrintToStringParamName());

TEST(CudaHostDeathTest, AddressSanitizerStopsAReadPastAnOperand) {
#ifndef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "this build has no AddressSanitizer";
#endif
  const auto overlong = [](Operands& o, const OpCase& /*shape*/) -> Op {
    return SumSquares{o.blank(DType::kF32, 1, 1), o.normal(DType::kF32, 1, 8).view(0, 1, 12)};
  };
  const OpFamily faulty = {"SumSquares", overlong, {OpCase{}}};
  EXPECT_DEATH(check_family(*open_cuda_host_backend(), faulty, {.poison_guards = true}),
               "use-after-poison");
}

TEST(CudaHostTest, TheCheckerHasRoomForHoppersWorkspace) {
  const OpFamily products = {"Matmul", family_named("Matmul").build, {{7, 3, 5, kF32In | kF32Out}}};
  EXPECT_THAT(check_family(*open_cuda_host_backend(90), products), IsEmpty());
}

TEST(CudaHostTest, UploadsOfAnySizeLapTheRingAndFreeTheirSourceAtOnce) {
  const auto backend = open_cuda_host_backend();
  constexpr int64_t kCount = 20 * kMiB / 4;
  Device device(*backend, 20 * kMiB);
  const Tensor all = device.arena().tensor(DType::kI32, 1, kCount);
  std::vector<int32_t> wanted(kCount);
  std::iota(wanted.begin(), wanted.end(), 0);
  std::vector<int32_t> source(kCount);
  for (int64_t first = 0, count = 1; first < kCount; first += count) {
    count = std::min(kCount - first, 3 * first + 1);
    std::memcpy(source.data(), &wanted[first], count * 4);
    device.upload(all.slice_cols(first, count), source.data());
    std::memset(source.data(), 0, count * 4);
  }
  device.download(source.data(), all);
  EXPECT_EQ(std::memcmp(source.data(), wanted.data(), all.bytes()), 0);
}

TEST(CudaHostTest, RefusesAnArenaThatLeavesNoRoomToLoadKernels) {
  try {
    open_cuda_host_backend()->allocate(4 * kGiB - kMiB);
    FAIL() << "the arena was granted";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kDoesNotFit);
    EXPECT_THAT(error.what(), HasSubstr("cuda:0 has 4096 MiB free, but the job needs 4095 MiB"));
  }
}

TEST(CudaHostTest, NamesAGpuThatIsNotThere) {
  EXPECT_THAT([] { cuda::open_backend(3); }, testing::ThrowsMessage<Error>(HasSubstr("cuda:3")));
}

TEST(CudaHostTest, CudnnIsNotEvenLoadedWhenItIsSwitchedOff) {
  ::setenv("BERTH_PATHS_OFF", "cudnn-attention", /*replace=*/1);
  EXPECT_THAT(load_cudnn, testing::ThrowsMessage<Error>(HasSubstr("BERTH_PATHS_OFF")));
  ::unsetenv("BERTH_PATHS_OFF");
}

TEST(CudaHostTest, MeasuresWhatAWarmBackEndTakesButNotWhatOthersHold) {
  for (const auto& [used, own] : {std::pair(700 * kMiB, 700 * kMiB), {3 * kGiB, kGiB}}) {
    shim_bytes_in_use = used;
    const GpuMemory gpu = cuda::measure_memory(0);
    EXPECT_EQ(gpu.free_bytes, 4 * kGiB - used);
    EXPECT_EQ(gpu.own_bytes, own);
  }
  shim_bytes_in_use = 0;
}

}  // namespace
}  // namespace berth::test
