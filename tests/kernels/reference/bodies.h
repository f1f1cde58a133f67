#pragma once

// The reference's body for each op, and what they share.

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/ops.h"
#include "kernels/random.h"
#include "tests/kernels/operands.h"

namespace berth::test {

void compute(const Zero& op, Operands& o);
void compute(const Copy& op, Operands& o);
void compute(const Matmul& op, Operands& o);
void compute(const AddColumnSums& op, Operands& o);
void compute(const AddPartialSums& op, Operands& o);
void compute(const GatherRows& op, Operands& o);
void compute(const ScatterAddRows& op, Operands& o);
void compute(const ScaleRows& op, Operands& o);
void compute(const Rotate& op, Operands& o);
void compute(const AddNorm& op, Operands& o);
void compute(const AddNormBackward& op, Operands& o);
void compute(const BiasGelu& op, Operands& o);
void compute(const BiasGeluBackward& op, Operands& o);
void compute(const GatedGelu& op, Operands& o);
void compute(const GatedGeluBackward& op, Operands& o);
void compute(const Activate& op, Operands& o);
void compute(const ActivateBackward& op, Operands& o);
void compute(const Attention& op, Operands& o);
void compute(const AttentionBackward& op, Operands& o);

void compute(const PoolRows& op, Operands& o);
void compute(const PoolRowsBackward& op, Operands& o);
void compute(const NormalizeRows& op, Operands& o);
void compute(const NormalizeRowsBackward& op, Operands& o);
void compute(const PairDots& op, Operands& o);
void compute(const PairDotsBackward& op, Operands& o);
void compute(const PairDistances& op, Operands& o);
void compute(const PairDistancesBackward& op, Operands& o);
void compute(const PairFeatures& op, Operands& o);
void compute(const PairFeaturesBackward& op, Operands& o);

void compute(const CrossEntropy& op, Operands& o);
void compute(const SquaredError& op, Operands& o);
void compute(const BinaryCrossEntropy& op, Operands& o);
void compute(const ContrastiveLoss& op, Operands& o);
void compute(const ListCrossEntropy& op, Operands& o);
void compute(const MarginLoss& op, Operands& o);
void compute(const SummariseLogits& op, Operands& o);
void compute(const ShardedCrossEntropy& op, Operands& o);
void compute(const RankingLoss& op, Operands& o);

void compute(const SumSquares& op, Operands& o);
void compute(const AdamW& op, Operands& o);
void compute(const AddSquareSums& op, Operands& o);
void compute(const AdafactorFactors& op, Operands& o);
void compute(const AdafactorScale& op, Operands& o);
void compute(const AdafactorStep& op, Operands& o);

template <typename Visit>
void each(const Tensor& shape, Visit visit) {
  for (int64_t r = 0; r < shape.rows; ++r) {
    for (int64_t c = 0; c < shape.cols; ++c) visit(r, c);
  }
}

inline double log_sum_exp(std::span<const double> values) {
  const double largest = *std::max_element(values.begin(), values.end());
  double sum = 0;
  for (const double value : values) sum += std::exp(value - largest);
  return largest + std::log(sum);
}

inline double mask(const Operands& o, const Dropout& dropout, int64_t row, int64_t col,
                   int head = 0) {
  if (dropout.rate == 0) return 1;
  const uint64_t key = line_key(o.token_key(dropout, row), dropout.site, dropout.first_head + head);
  return draw(key, col) < drop_threshold(dropout.rate) ? 0 : 1 / (1.0 - dropout.rate);
}

}  // namespace berth::test
