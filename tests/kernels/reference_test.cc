// The backward references against finite differences of the forward ones.

#include "tests/kernels/reference.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include "tests/kernels/op_cases.h"

namespace berth::test {
namespace {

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

// Both of its results have gradients, so each is checked with the other's set to zero.
TEST_F(GradientTest, AddNormWithAGradientForEachResult) {
  for (const auto& [form, of_sum] : {std::pair(0U, false), {kKeepSum, false}, {kKeepSum, true}}) {
    const auto op = build<AddNorm>("AddNorm", {3, 7, 1, kOptionals | kDrop | form});
    const Tensor d = random_like(op.stream);
    const Tensor none = zeros_like(op.stream);
    const AddNormBackward back{of_sum ? d : none,
                               zeros_like(op.branch),
                               zeros_like(op.bias),
                               zeros_like(op.gamma),
                               zeros_like(op.beta),
                               op.normalized,
                               op.inverse_std,
                               op.dropout,
                               op.gamma,
                               of_sum ? none : d,
                               op.stream_keeps_sum};
    expect_gradients(op, of_sum ? op.stream : op.out, d, {op, back},
                     {{op.stream, back.d_stream},
                      {op.branch, back.d_branch},
                      {op.bias, back.d_bias},
                      {op.gamma, back.d_gamma},
                      {op.beta, back.d_beta}});
  }
}

TEST_F(GradientTest, BiasGelu) {
  for (const unsigned form : {0U, 0U | kOtherForm}) {
    const auto op = build<BiasGelu>("BiasGelu", {3, 7, 1, form});
    const BiasGeluBackward back{random_like(op.x), op.x, zeros_like(op.bias), op.bias, op.form};
    expect_gradients(op, op.out, back.d, {back}, {{op.x, back.d}, {op.bias, back.d_bias}});
  }
}

TEST_F(GradientTest, GatedGelu) {
  for (const unsigned form : {0U, 0U | kOtherForm}) {
    const auto op = build<GatedGelu>("GatedGelu", {3, 7, 1, form | kDrop});
    expect_gradients(op, op.out, op.out, {GatedGeluBackward{op}}, {{op.x, op.x}});
  }
}

TEST_F(GradientTest, Rotate) {
  const auto op = build<Rotate>("Rotate", {3, 2, 2});
  const Rotate back{random_like(op.x), op.positions, op.frequencies, /*inverse=*/true};
  expect_gradients(op, op.x, back.x, {back}, {{op.x, back.x}});
}

TEST_F(GradientTest, Activate) {
  for (const unsigned form : {0U, 0U | kOtherForm}) {
    const auto op = build<Activate>("Activate", {3, 7, 1, form});
    const ActivateBackward back{random_like(op.x), op.x, op.f};
    expect_gradients(op, op.x, back.d, {op, back}, {{op.x, back.d}});
  }
}

TEST_F(GradientTest, Attention) {
  const std::pair<unsigned, int32_t> flags_and_windows[] = {
      {kFewQueries, 0}, {kCausal, 0}, {0, 1}, {kRelativeBias, 0}, {kDisentangled | kFewQueries, 0}};
  for (const auto& [flags, window] : flags_and_windows) {
    operands_ = Operands({.memory = memory_.data()});
    const auto back =
        build<AttentionBackward>("AttentionBackward", {2, 3, 1, kDrop | flags, {5, 3, 1}, window});
    const Attention& op = back.forward;
    if (back.d_relative.bias.present()) run_reference(Zero{back.d_relative.bias}, operands_);
    expect_gradients(op, op.out, back.d_out, {op, back},
                     {{op.q, back.d_q},
                      {op.k, back.d_k},
                      {op.v, back.d_v},
                      {op.relative.bias, back.d_relative.bias},
                      {op.relative.queries, back.d_relative.queries},
                      {op.relative.keys, back.d_relative.keys}});
  }
}

TEST_F(GradientTest, PoolRows) {
  for (int64_t texts = 1; texts <= 6; ++texts) {
    const auto op = build<PoolRows>("PoolRows", {texts, 2, 4});
    const PoolRowsBackward back{random_like(op.x), random_like(op.out), op.x, op.offsets,
                                op.pooling};
    expect_gradients(op, op.out, back.d_out, {back}, {{op.x, back.d_x}});
  }
}

TEST_F(GradientTest, NormalizeRows) {
  const auto op = build<NormalizeRows>("NormalizeRows", {3, 7});
  const NormalizeRowsBackward back{random_like(op.out), op.x, op.length};
  expect_gradients(op, op.out, back.d, {back}, {{op.x, back.d}});
}

TEST_F(GradientTest, PairDots) {
  const auto op = build<PairDots>("PairDots", {3, 5});
  const PairDotsBackward back{random_like(op.pairs), random_like(op.dots), op.pairs};
  expect_gradients(op, op.dots, back.d_dots, {back}, {{op.pairs, back.d_pairs}});
}

TEST_F(GradientTest, PairDistances) {
  const auto op = build<PairDistances>("PairDistances", {3, 5});
  const PairDistancesBackward back{random_like(op.pairs), random_like(op.distances), op.distances,
                                   op.pairs};
  expect_gradients(op, op.distances, back.d_distances, {op, back}, {{op.pairs, back.d_pairs}});
}

TEST_F(GradientTest, PairFeatures) {
  const auto op = build<PairFeatures>("PairFeatures", {3, 5, 1, kExtreme});
  const PairFeaturesBackward back{random_like(op.pairs), random_like(op.features), op.pairs};
  expect_gradients(op, op.features, back.d_features, {back}, {{op.pairs, back.d_pairs}});
}

TEST_F(GradientTest, GatherRows) {
  const auto op = build<GatherRows>("GatherRows", {9, 2, 4});
  const GatherRows::Lookup& lookup = op.lookups[0];
  const ScatterAddRows back{zeros_like(lookup.table), lookup.indices, random_like(op.out)};
  expect_gradients(op, op.out, back.x, {back}, {{lookup.table, back.table}});
}

TEST_F(GradientTest, CrossEntropy) {
  for (const unsigned flags : {0U, unsigned{kOptionals | kOtherForm}}) {
    const auto op = build<CrossEntropy>("CrossEntropy", {5, 5, 1, kIgnored | flags});
    expect_gradients(op, op.loss, one(), {op}, {{op.logits, op.d_logits}});
  }
}

TEST_F(GradientTest, SquaredError) {
  const auto op = build<SquaredError>("SquaredError", {5});
  expect_gradients(op, op.loss, one(), {op}, {{op.predictions, op.d_predictions}});
}

TEST_F(GradientTest, BinaryCrossEntropy) {
  const auto op = build<BinaryCrossEntropy>("BinaryCrossEntropy", {3, 5, 1, kOptionals});
  expect_gradients(op, op.loss, one(), {op}, {{op.logits, op.d_logits}});
}

TEST_F(GradientTest, ContrastiveLoss) {
  const auto op = build<ContrastiveLoss>("ContrastiveLoss", {9});
  expect_gradients(op, op.loss, one(), {op}, {{op.cosines, op.d_cosines}});
}

TEST_F(GradientTest, ListCrossEntropy) {
  const auto op = build<ListCrossEntropy>("ListCrossEntropy", {3, 2, 4});
  expect_gradients(op, op.loss, one(), {op}, {{op.logits, op.d_logits}});
}

TEST_F(GradientTest, MarginLoss) {
  for (const int64_t form : {1, 2}) {
    const auto op = build<MarginLoss>("MarginLoss", {3, form, 4});
    expect_gradients(op, op.loss, one(), {op}, {{op.values, op.d_values}});
  }
}

TEST_F(GradientTest, RankingLoss) {
  const auto op = build<RankingLoss>("RankingLoss", {9, 1, 5});
  expect_gradients(op, op.loss, one(), {op}, {{op.scores, op.d_scores}});
}

TEST_F(GradientTest, UnequalShardsGiveTheWholeCrossEntropy) {
  constexpr int64_t kRows = 9;
  constexpr int32_t kBounds[] = {0, 3, 4, 8};
  const auto whole = build<CrossEntropy>("CrossEntropy", {kRows, kBounds[3]});
  const Tensor summaries = operands_.blank(DType::kF32, 3, 3 * kRows);
  const auto logits_of = [&](int shard) {
    return whole.logits.slice_cols(kBounds[shard], kBounds[shard + 1] - kBounds[shard]);
  };
  run_reference(Zero{whole.loss}, operands_);
  run_reference(whole, operands_);
  for (int shard = 0; shard < 3; ++shard) {
    run_reference(SummariseLogits{summaries.view(shard * 3 * kRows, kRows, 3), logits_of(shard),
                                  whole.classes, kBounds[shard]},
                  operands_);
  }
  for (int shard = 0; shard < 3; ++shard) {
    const Tensor loss = zeros_like(whole.loss);
    run_reference(
        ShardedCrossEntropy{loss, operands_.blank(DType::kF32, kRows, 1), logits_of(shard),
                            summaries, whole.classes, kBounds[shard], whole.scale},
        operands_);
    EXPECT_NEAR(operands_.read(loss)[0], operands_.read(whole.loss)[0], 1e-12);
  }
  for (int64_t i = 0; i < whole.logits.size(); ++i) {
    ASSERT_NEAR(operands_.read(whole.logits)[i], operands_.read(whole.d_logits)[i], 1e-12) << i;
  }
}

}  // namespace
}  // namespace berth::test
