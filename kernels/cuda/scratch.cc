#include "kernels/cuda/scratch.h"

#include "kernels/cuda/attention_paths.h"

namespace berth::cuda {
namespace {

struct ScratchSize {
  static constexpr int64_t kInt = sizeof(int32_t);
  static constexpr int64_t kFloat = sizeof(float);
  static constexpr int64_t kDouble = sizeof(double);

  int64_t operator()(const Matmul& /*op*/) const { return matmul_workspace_bytes(traits); }
  int64_t operator()(const AddColumnSums& op) const { return partial_column_sums_bytes(op.x); }
  int64_t operator()(const ScatterAddRows& /*op*/) const { return 3 * kScatterRows * kInt; }
  int64_t operator()(const AddNormBackward& op) const {
    return 3 * padded_bytes(partial_norm_sums(op.d_stream)) + 2 * op.d_stream.rows * kFloat;
  }
  int64_t operator()(const BiasGeluBackward& op) const { return partial_column_sums_bytes(op.d); }
  int64_t operator()(const Attention& op) const { return attention_scratch_bytes(op, traits); }
  int64_t operator()(const AttentionBackward& op) const { return attention_scratch_bytes(op); }
  int64_t operator()(const CrossEntropy& op) const { return op.logits.rows * kDouble; }
  int64_t operator()(const SquaredError& op) const { return op.predictions.rows * kDouble; }
  int64_t operator()(const BinaryCrossEntropy& op) const { return op.logits.rows * kDouble; }
  int64_t operator()(const ShardedCrossEntropy& op) const { return op.logits.rows * kDouble; }
  int64_t operator()(const RankingLoss& op) const { return op.scores.rows * kDouble + kFloat; }
  int64_t operator()(const SumSquares& op) const { return sum_squares_blocks(op.x.cols) * kDouble; }
  int64_t operator()(const AddSquareSums& op) const {
    return partial_column_sums_bytes(op.x) + padded_bytes(partial_row_sums(op.x));
  }
  int64_t operator()(const AdafactorScale& op) const {
    return sum_squares_blocks(op.gradient.size()) * kDouble;
  }

  template <typename Other>
  int64_t operator()(const Other& /*op*/) const {
    return 0;
  }

  DeviceTraits traits;
};

}  // namespace

int64_t scratch_bytes(const Op& op, const DeviceTraits& traits) {
  return std::visit(ScratchSize{traits}, op);
}

}  // namespace berth::cuda
