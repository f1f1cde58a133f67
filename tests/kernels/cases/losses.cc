#include <algorithm>
#include <cmath>

#include "tests/kernels/cases/builders.h"

namespace berth::test {
namespace {

using enum DType;

// Replaces each value of a contiguous tensor with f(value, its index).
template <typename F>
Tensor mapped(Operands& o, const Tensor& tensor, F f) {
  if (!o.has_values()) return tensor;
  const Doubles values = o.read(tensor);
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = f(values[i], i);
  return tensor;
}

double logit_deviation(const OpCase& s) { return s.has(kExtreme) ? 60 : 2; }

Tensor class_weights(Operands& o, const OpCase& s) {
  if (!s.has(kOptionals)) return {};
  return mapped(o, o.normal(kF32, 1, s.n), [](double x, int64_t /*i*/) { return std::exp(x); });
}

// With kOtherForm, the labels are smoothed.
Op cross_entropy(Operands& o, const OpCase& s) {
  const Tensor classes = mapped(o, o.indices(s.m, s.n), [&](double drawn, int64_t row) {
    return s.has(kIgnored) && row % 3 == 0 ? -1.0 - row : drawn;
  });
  return CrossEntropy{o.normal(kF32, 1, 1),
                      o.blank(kF32, s.m, s.n),
                      o.normal(kF32, s.m, s.n, logit_deviation(s)),
                      classes,
                      0.75F,
                      class_weights(o, s),
                      s.has(kOtherForm) ? 0.2F : 0};
}

Op squared_error(Operands& o, const OpCase& s) {
  return SquaredError{o.normal(kF32, 1, 1), o.blank(kF32, s.m, 1), o.normal(kF32, s.m, 1),
                      o.normal(kF32, 1, s.m), 0.75F};
}

// Most are 0 or 1.
Tensor chances(Operands& o, int64_t rows, int64_t cols) {
  return mapped(o, o.normal(kF32, rows, cols, 2),
                [](double x, int64_t /*i*/) { return std::clamp(x, 0.0, 1.0); });
}

Op binary_cross_entropy(Operands& o, const OpCase& s) {
  const Tensor targets = chances(o, s.m, s.n);
  return BinaryCrossEntropy{o.normal(kF32, 1, 1),
                            o.blank(kF32, s.m, s.n),
                            o.normal(kF32, s.m, s.n, logit_deviation(s)),
                            targets,
                            0.75F,
                            class_weights(o, s)};
}

Op contrastive_loss(Operands& o, const OpCase& s) {
  return ContrastiveLoss{o.normal(kF32, 1, 1),
                         o.blank(kF32, s.m, 1),
                         o.normal(kF32, s.m, 1, 0.5),
                         chances(o, 1, s.m),
                         0.8F,
                         0.75F};
}

// A list's targets rise down every other column, and are all on its last row in the rest.
Op list_cross_entropy(Operands& o, const OpCase& s) {
  const std::vector<int32_t> offsets = list_offsets(o, s);
  const int64_t rows = offsets.back();
  const Tensor targets = mapped(o, o.normal(kF32, rows, s.n), [&](double /*x*/, int64_t i) {
    const int64_t row = i / s.n;
    const auto end = std::ranges::upper_bound(offsets, row);
    const double place = row - end[-1] + 1, count = end[0] - end[-1];
    return i % s.n % 2 == 0 ? 2 * place / count / (count + 1) : place == count;
  });
  return ListCrossEntropy{o.normal(kF32, 1, 1),
                          o.blank(kF32, rows, s.n),
                          o.normal(kF32, rows, s.n, logit_deviation(s)),
                          targets,
                          o.integers(offsets),
                          0.75F};
}

// It has targets if n is 2.
Op margin_loss(Operands& o, const OpCase& s) {
  const std::vector<int32_t> offsets = list_offsets(o, s);
  const int64_t rows = offsets.back();
  return MarginLoss{o.normal(kF32, 1, 1),
                    o.blank(kF32, rows, 1),
                    o.normal(kF32, rows, 1),
                    s.n == 2 ? o.normal(kF32, rows, 1) : Tensor{},
                    o.integers(offsets),
                    0.5F,
                    0.75F};
}

// Every other row's logits are all far below zero, where padding read as 0 would be the largest.
Tensor shard_logits(Operands& o, const OpCase& s) {
  const Tensor logits = matrix(o, s, o.compute_dtype(), s.m, s.n, logit_deviation(s));
  for (int64_t r = 1; o.has_values() && r < s.m; r += 2) {
    for (int64_t c = 0; c < s.n; ++c) o.read(logits)(r, c) -= 120;
  }
  return logits;
}

// There are k shards of n classes, and the op is the middle one's.
int32_t first_class(const OpCase& s) { return static_cast<int32_t>(s.k / 2 * s.n); }

Op summarise_logits(Operands& o, const OpCase& s) {
  return SummariseLogits{o.blank(kF32, s.m, 3), shard_logits(o, s), o.indices(s.m, s.k * s.n),
                         first_class(s)};
}

Op sharded_cross_entropy(Operands& o, const OpCase& s) {
  const ShardedCrossEntropy op{.loss = o.normal(kF32, 1, 1),
                               .row_losses = o.blank(kF32, s.m, 1),
                               .logits = shard_logits(o, s),
                               .summaries = s.k > 1 ? o.blank(kF32, s.k, 3 * s.m) : Tensor{},
                               .classes = o.indices(s.m, s.k * s.n),
                               .first = first_class(s),
                               .scale = 0.75F};
  for (int64_t shard = 0; o.has_values() && shard < op.summaries.rows; ++shard) {
    const auto first = static_cast<int32_t>(shard * s.n);
    after_running<SummariseLogits>(
        o, SummariseLogits{op.summaries.view(shard * 3 * s.m, s.m, 3),
                           first == op.first ? op.logits : shard_logits(o, s), op.classes, first});
  }
  return op;
}

// The targets take about k values, so that many are equal.
Op ranking_loss(Operands& o, const OpCase& s) {
  const Tensor scores = mapped(o, o.normal(kF32, s.m, 1, logit_deviation(s)),
                               [](double x, int64_t /*i*/) { return std::clamp(x, -32.0, 32.0); });
  const Tensor targets = mapped(o, o.normal(kF32, 1, s.m), [&](double x, int64_t /*i*/) {
    return std::round(x * (s.k - 1) / 4);
  });
  return RankingLoss{o.normal(kF32, 1, 1), o.blank(kF32, s.m, 1), scores, targets, 0.75F};
}

}  // namespace

std::vector<OpFamily> loss_families() {
  const std::vector<OpCase> shards = {{1, 1, 1},
                                      {17, 1, 3},
                                      {17, 6, 3, kStridedViews},
                                      {9, 33, 2, kExtreme},
                                      {9, 300, 1, kExtreme},
                                      {5, 1025, 4, kExtreme | kStridedViews},
                                      {2, 50257, 1, kStridedViews},
                                      {256, 50257, 1, kFullSize}};
  return {
      {"CrossEntropy", cross_entropy,
       matrices(0, {{17, 5, 1, kExtreme},
                    {1, 3, 1, kIgnored},
                    {190, 190, 1, kIgnored},
                    {9, 3, 1, kOptionals},
                    {9, 77, 1, kOtherForm | kExtreme},
                    {35, 130, 1, kOptionals | kOtherForm | kIgnored}})},
      {"SquaredError", squared_error, {{1}, {17}, {300}}},
      {"BinaryCrossEntropy",
       binary_cross_entropy,
       {{1, 1},
        {17, 6},
        {131, 70},
        {5, 771},
        {17, 33, 1, kExtreme},
        {9, 70, 1, kOptionals},
        {9, 3, 1, kOptionals | kExtreme}}},
      {"ContrastiveLoss", contrastive_loss, {{1}, {17}, {300}}},
      {"ListCrossEntropy",
       list_cross_entropy,
       {{1, 1, 1}, {17, 1, 5}, {9, 2, 131}, {5, 3, 40, kExtreme}, {32, 2, 384, kFullSize}}},
      {"MarginLoss",
       margin_loss,
       {{1, 1, 1}, {1, 2, 2}, {17, 1, 5}, {17, 2, 5}, {9, 1, 64}, {9, 2, 64}}},
      {"SummariseLogits", summarise_logits, shards},
      {"ShardedCrossEntropy", sharded_cross_entropy, shards},
      {"RankingLoss",
       ranking_loss,
       {{1, 1, 5},
        {2, 1, 1000},
        {9, 1, 1},
        {33, 1, 5},
        {300, 1, 1000},
        {70, 1, 5, kExtreme},
        {4096, 1, 5, kFullSize}}},
  };
}

}  // namespace berth::test
