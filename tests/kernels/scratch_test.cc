#include <gtest/gtest.h>

#include "kernels/device.h"
#include "tests/kernels/op_cases.h"

namespace berth::test {
namespace {

TEST(OpCasesTest, CoverEveryOp) {
  ASSERT_EQ(op_families().size(), std::variant_size_v<Op>);
  for (size_t i = 0; i < op_families().size(); ++i) {
    const OpFamily& family = op_families()[i];
    Operands shapes({});
    EXPECT_EQ(family.build(shapes, family.cases.at(0)).index(), i) << family.name;
  }
}

// Grows one dimension at a time, by one at first and then in ever longer strides.
void expect_scratch_never_shrinks(const OpFamily& family, OpCase shape, const DeviceTraits& traits,
                                  std::mt19937& random) {
  const auto grow = [&](auto& size, int64_t limit) {
    size = std::min<int64_t>(limit, size + 1 + random() % (size / 3 + 1));
  };
  const bool attention = !shape.lengths.empty();
  int64_t before = 0;
  for (int step = 0; step < 100; ++step) {
    Operands shapes(
        {.compute_dtype = traits.kind == DeviceKind::kCuda ? DType::kBF16 : DType::kF32});
    const int64_t bytes = scratch_bytes(family.build(shapes, shape), traits);
    ASSERT_GE(bytes, before) << family.name << " at " << shape.m << " " << shape.n << " "
                             << shape.k;
    before = bytes;
    const unsigned dimension = random() % (attention ? 4 : 3);
    if (dimension == 0) grow(shape.m, 1 << 20);
    if (dimension == 1) grow(shape.n, attention ? kMaxHeadSize : 1 << 24);
    if (dimension == 2) attention ? grow(shape.lengths[0], 1 << 16) : grow(shape.k, 1 << 20);
    if (dimension == 3) shape.lengths.push_back(1);
  }
}

TEST(ScratchTest, NeverShrinksAsAShapeGrows) {
  std::mt19937 random(1);
  for (const DeviceTraits& traits :
       {DeviceTraits{.threads = 1}, DeviceTraits{.threads = 3},
        DeviceTraits{.kind = DeviceKind::kCuda, .compute_capability = 90}}) {
    for (const OpFamily& family : op_families()) {
      for (const OpCase& shape : family.cases) {
        expect_scratch_never_shrinks(family, shape, traits, random);
      }
    }
  }
}

}  // namespace
}  // namespace berth::test
