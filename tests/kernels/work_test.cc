#include "kernels/work.h"

#include <gtest/gtest.h>

#include "kernels/device.h"
#include "tests/kernels/op_cases.h"

namespace berth::test {
namespace {

Op long_attention(const char* family, unsigned flags, int32_t length) {
  Operands shapes({});
  return family_named(family).build(shapes, {12, 64, 1, kDrop | flags, {length}});
}

TEST(WorkTest, CausalAttentionIsHalfTheWork) {
  for (const char* family : {"Attention", "AttentionBackward"}) {
    Work whole;
    Work causal;
    count_op(long_attention(family, 0, 1024), whole);
    count_op(long_attention(family, kCausal, 1024), causal);
    EXPECT_NEAR(causal.attention_flops / whole.attention_flops, 0.5, 0.001) << family;
  }
}

TEST(WorkTest, AttentionsScratchIsLinearInTheLength) {
  for (const DeviceTraits& traits : {DeviceTraits{}, DeviceTraits{.kind = DeviceKind::kCuda}}) {
    for (const char* family : {"Attention", "AttentionBackward"}) {
      EXPECT_LE(scratch_bytes(long_attention(family, kCausal, 4096), traits),
                4 * scratch_bytes(long_attention(family, kCausal, 1024), traits))
          << family;
    }
  }
}

TEST(WorkTest, EveryOpMovesSomeMemory) {
  for (const OpFamily& family : op_families()) {
    Operands shapes({});
    Work work;
    count_op(family.build(shapes, family.cases.at(0)), work);
    EXPECT_GT(work.memory_bytes, 0) << family.name;
  }
}

}  // namespace
}  // namespace berth::test
