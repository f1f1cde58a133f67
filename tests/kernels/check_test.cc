#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/error.h"
#include "tests/kernels/op_cases.h"

namespace berth::test {
namespace {

// Expects a sound op to be refused once `spoil` has changed it.
template <typename T, typename Spoil>
void expect_refusal(const std::string& name, const OpCase& shape, const std::string& complaint,
                    Spoil spoil) {
  Operands shapes({});
  auto op = std::get<T>(family_named(name).build(shapes, shape));
  check_op(op, DeviceKind::kCpu);
  spoil(op);
  EXPECT_THAT([&] { check_op(op, DeviceKind::kCpu); },
              testing::ThrowsMessage<Error>(testing::HasSubstr(name + ": " + complaint)));
}

TEST(CheckTest, NamesTheOpAndWhatIsWrongWithIt) {
  expect_refusal<Attention>("Attention", {2, 3, 1, kFewQueries, {5, 3}}, "causal attention needs",
                            [](auto& op) { op.causal = true; });
  expect_refusal<AddNorm>("AddNorm", {3, 7, 1, kF32Out}, "out is",
                          [](auto& op) { op.stream_keeps_sum = true; });
  expect_refusal<PoolRows>("PoolRows", {3, 7, 2}, "offsets is",
                           [](auto& op) { --op.offsets.cols; });
  expect_refusal<PairDots>("PairDots", {1, 7}, "pairs is", [](auto& op) { --op.pairs.cols; });
  expect_refusal<ShardedCrossEntropy>("ShardedCrossEntropy", {3, 7, 2}, "summaries is",
                                      [](auto& op) { ++op.summaries.stride; });
  expect_refusal<SummariseLogits>("SummariseLogits", {3, 7}, "an operand has a type",
                                  [](auto& op) { op.logits.dtype = DType::kBF16; });
  expect_refusal<AdafactorScale>("AdafactorScale", {3, 7}, "the rows' vector is",
                                 [](auto& op) { std::swap(op.rows, op.cols); });
}

}  // namespace
}  // namespace berth::test
