// The op cases on a real card, through the module.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/cuda/loader.h"
#include "tests/kernels/op_checker.h"

namespace berth::test {
namespace {

class GpuOpTest : public testing::TestWithParam<OpFamily> {};

TEST_P(GpuOpTest, MatchesTheReference) {
  static const CudaCards found = find_cuda_cards();
  if (found.cards.empty()) GTEST_SKIP() << "no GPU: " << found.why_none;
  for (const std::string& problem :
       check_family(*open_cuda_backend(found.cards[0].index), GetParam(), {.full_size = true})) {
    ADD_FAILURE() << problem;
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, GpuOpTest, testing::ValuesIn(op_families()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace berth::test
