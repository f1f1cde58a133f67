#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/cpu/backend.h"
#include "tests/kernels/op_checker.h"

namespace berth::test {
namespace {

class CpuOpTest : public testing::TestWithParam<OpFamily> {};

TEST_P(CpuOpTest, MatchesTheReferenceOnOneThread) {
  EXPECT_THAT(check_family(*open_cpu_backend(1), GetParam()), testing::IsEmpty());
}

TEST_P(CpuOpTest, MatchesTheReferenceOnThreeThreadsInEachInstructionSet) {
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    EXPECT_THAT(check_family(*open_cpu_backend(3, instruction_set), GetParam()), testing::IsEmpty())
        << instruction_set;
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, CpuOpTest, testing::ValuesIn(op_families()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace berth::test
