// The backward references against finite differences of the forward ones.

#include "tests/kernels/reference.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "tests/kernels/op_cases.h"

namespace berth::test {
namespace {

const OpFamily& family_named(const std::string& name) {
  return *std::find_if(op_families().begin(), op_families().end(),
                       [&](const OpFamily& family) { return family.name == name; });
}

class GradientTest : public testing::Test {
 protected:
  template <typename T>
  T build(const std::string& family, const OpCase& shape) {
    return std::get<T>(family_named(family).build(operands_, shape));
  }

  Tensor random_like(const Tensor& t) { return operands_.normal(DType::kF32, t.rows, t.cols); }
  Tensor zeros_like(const Tensor& t) {
    const Tensor zeros = random_like(t);
    run_reference(Zero{zeros}, operands_);
    return zeros;
  }

  struct Gradient {
    Tensor input;
    Tensor gradient;
  };

  // The function is the sum of `result` times `d_result`, after `forward`.
  void expect_gradients(const Op& forward, const Tensor& result, const Tensor& d_result,
                        const std::vector<Op>& backward, const std::vector<Gradient>& gradients) {
    Operands solved = operands_;
    for (const Op& op : backward) run_reference(op, solved);
    for (const Gradient& pair : gradients) {
      for (int64_t r = 0; r < pair.input.rows; ++r) {
        for (int64_t c = 0; c < pair.input.cols; ++c) {
          const auto nudged = [&](double step) {
            Operands copy = operands_;
            copy.read(pair.input)(r, c) += step;
            run_reference(forward, copy);
            return dot(copy.read(result), operands_.read(d_result), result);
          };
          ASSERT_NEAR(solved.read(pair.gradient)(r, c), (nudged(1e-5) - nudged(-1e-5)) / 2e-5, 1e-7)
              << "gradient " << &pair - gradients.data() << " at " << r << ", " << c;
        }
      }
    }
  }

  Tensor one() { return operands_.integers({1}); }

  std::vector<std::byte> memory_ = std::vector<std::byte>(1 << 16);
  Operands operands_{{.memory = memory_.data()}};

 private:
  static double dot(Doubles a, Doubles b, const Tensor& shape) {
    double sum = 0;
    for (int64_t i = 0; i < shape.size(); ++i) sum += a[i] * b[i];
    return sum;
  }
};

TEST_F(GradientTest, AddNorm) {
  const auto op = build<AddNorm>("AddNorm", {3, 7, 1, kOptionals | kDrop});
  const AddNormBackward back{random_like(op.stream),
                             zeros_like(op.branch),
                             zeros_like(op.bias),
                             zeros_like(op.gamma),
                             zeros_like(op.beta),
                             op.normalized,
                             op.inverse_std,
                             op.dropout,
                             op.gamma};
  expect_gradients(op, op.stream, back.d_stream, {op, back},
                   {{op.stream, back.d_stream},
                    {op.branch, back.d_branch},
                    {op.bias, back.d_bias},
                    {op.gamma, back.d_gamma},
                    {op.beta, back.d_beta}});
}

TEST_F(GradientTest, BiasGelu) {
  const auto op = build<BiasGelu>("BiasGelu", {3, 7});
  const BiasGeluBackward back{random_like(op.x), op.x, zeros_like(op.bias), op.bias};
  expect_gradients(op, op.out, back.d, {back}, {{op.x, back.d}, {op.bias, back.d_bias}});
}

TEST_F(GradientTest, Tanh) {
  const auto op = build<Tanh>("Tanh", {3, 7});
  const TanhBackward back{random_like(op.x), op.x};
  expect_gradients(op, op.x, back.d, {op, back}, {{op.x, back.d}});
}

TEST_F(GradientTest, Attention) {
  const auto op = build<Attention>("Attention", {2, 3, 1, kDrop | kFewQueries, {5, 3, 1}});
  const AttentionBackward back{random_like(op.q), random_like(op.k), random_like(op.v),
                               random_like(op.out), op};
  expect_gradients(op, op.out, back.d_out, {op, back},
                   {{op.q, back.d_q}, {op.k, back.d_k}, {op.v, back.d_v}});
}

TEST_F(GradientTest, GatherRows) {
  const auto op = build<GatherRows>("GatherRows", {9, 2, 4});
  const GatherRows::Lookup& lookup = op.lookups[0];
  const ScatterAddRows back{zeros_like(lookup.table), lookup.indices, random_like(op.out)};
  expect_gradients(op, op.out, back.x, {back}, {{lookup.table, back.table}});
}

TEST_F(GradientTest, CrossEntropy) {
  const auto op = build<CrossEntropy>("CrossEntropy", {3, 5});
  expect_gradients(op, op.loss, one(), {op}, {{op.logits, op.d_logits}});
}

TEST_F(GradientTest, SquaredError) {
  const auto op = build<SquaredError>("SquaredError", {5});
  expect_gradients(op, op.loss, one(), {op}, {{op.predictions, op.d_predictions}});
}

}  // namespace
}  // namespace berth::test
