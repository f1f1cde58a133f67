#include "kernels/cuda/toolkit.h"

#include <gmock/gmock.h>

namespace berth::test {
namespace {

TEST(ToolkitTest, AGpuThatIsTooOldGetsTheCureIfThereIsOne) {
  EXPECT_EQ(cuda::why_unsupported("Tesla T4", 75, 13000), "");
  EXPECT_EQ(cuda::why_unsupported("Tesla P100", 60, 12090), "");
  EXPECT_THAT(cuda::why_unsupported("Tesla V100", 70, 13000),
              testing::ContainsRegex("V100 has compute capability 7.0.*--preset cuda12"));
  EXPECT_THAT(cuda::why_unsupported("Tesla M40", 52, 13000),
              testing::EndsWith("needs 6.0 or more"));
}

}  // namespace
}  // namespace berth::test
