// The real modules, and the op cases on a real GPU.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "common/error.h"
#include "common/module.h"
#include "kernels/cuda/cudnn/module.h"
#include "kernels/cuda/loader.h"
#include "kernels/cuda/module.h"
#include "kernels/cuda/switches.h"
#include "tests/kernels/op_checker.h"

namespace berth::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

bool was_built(const char* module) {
  return exists(std::filesystem::read_symlink("/proc/self/exe").replace_filename(module));
}

TEST(ModuleTest, AMissingModuleIsNamed) {
  EXPECT_THAT([] { load_module("berth_absent", "nothing"); },
              ThrowsMessage<Error>(HasSubstr("libberth_absent.so is missing")));
}

// These need neither a driver nor a GPU.
TEST(ModuleTest, TheCudaModuleLoadsAndItsErrorsReachUs) {
  if (!was_built("libberth_cuda.so")) GTEST_SKIP() << "this build has no CUDA module";
  const auto* module = static_cast<const CudaModule*>(load_module("berth_cuda", "CUDA 13"));
  EXPECT_THAT([&] { module->open_backend(999, {}); }, ThrowsMessage<Error>(HasSubstr("cuda:999")));
}

TEST(ModuleTest, TheNcclModuleLoads) {
  if (!was_built("libberth_nccl.so")) GTEST_SKIP() << "this build has no NCCL module";
  EXPECT_NO_THROW(load_module("berth_nccl", "NCCL"));
}

TEST(ModuleTest, CudnnServesOnlyIfItSupportsEmptySequences) {
  if (!was_built("libberth_cudnn.so")) GTEST_SKIP() << "this build has no cuDNN module";
  if (!paths_left_on_by_user().cudnn_attention) GTEST_SKIP() << "cuDNN is switched off";
  const auto* module = static_cast<const CudnnModule*>(load_module("berth_cudnn", "cuDNN"));
  if (module->version() < 92500) {
    EXPECT_THAT(load_cudnn, ThrowsMessage<Error>(HasSubstr("too old")));
  } else {
    EXPECT_NO_THROW(load_cudnn());
  }
}

// With those of the paths that BERTH_PATHS_OFF leaves on.
void check_on_gpu(const OpFamily& family, FastPaths paths, bool full_size) {
  static const FoundGpus found = find_cuda_gpus();
  if (found.gpus.empty()) GTEST_SKIP() << "no GPU: " << found.why_none;
  for (const NamedFastPath& path : kFastPaths) paths.*path.on &= paths_left_on_by_user().*path.on;
  const std::unique_ptr<Backend> gpu = open_cuda_backend(found.gpus[0].index, paths);
  for (const std::string& problem : check_family(*gpu, family, {.full_size = full_size})) {
    ADD_FAILURE() << problem;
  }
}

class GpuOpTest : public testing::TestWithParam<OpFamily> {};

TEST_P(GpuOpTest, MatchesTheReference) { check_on_gpu(GetParam(), {}, /*full_size=*/true); }

// Few enough for compute-sanitizer.
TEST_P(GpuOpTest, SmallCasesMatch) { check_on_gpu(GetParam(), {}, /*full_size=*/false); }

INSTANTIATE_TEST_SUITE_P(Ops, GpuOpTest, testing::ValuesIn(op_families()),
                         testing::PrintToStringParamName());

// Each path hides those behind it, so they are added one at a time, and the first test to fail
// names the faulty one. Graphs play no part in a single op.
class GpuAttentionTest : public testing::TestWithParam<OpFamily> {};

TEST_P(GpuAttentionTest, Portable) {
  check_on_gpu(GetParam(), {.tensor_core_attention = false, .cudnn_attention = false},
               /*full_size=*/true);
}

TEST_P(GpuAttentionTest, TensorCore) {
  if (!paths_left_on_by_user().tensor_core_attention) GTEST_SKIP() << "the path is switched off";
  check_on_gpu(GetParam(), {.warpgroup_attention = false, .cudnn_attention = false},
               /*full_size=*/true);
}

TEST_P(GpuAttentionTest, Warpgroup) {
  const FastPaths on = paths_left_on_by_user();
  if (!on.tensor_core_attention || !on.warpgroup_attention)
    GTEST_SKIP() << "the path is switched off";
  check_on_gpu(GetParam(), {.cudnn_attention = false}, /*full_size=*/true);
}

INSTANTIATE_TEST_SUITE_P(Ops, GpuAttentionTest,
                         testing::Values(family_named("Attention"),
                                         family_named("AttentionBackward")),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace berth::test
