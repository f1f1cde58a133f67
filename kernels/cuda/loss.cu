#include <cmath>

#include "kernels/cuda/quad.cuh"
#include "kernels/cuda/reduce.cuh"

namespace berth::cuda {
namespace {

__global__ void cross_entropy(CrossEntropy op, double* row_losses) {
  const int64_t row = global_warp();
  if (row >= op.logits.rows) return;
  const int64_t width = op.logits.cols;
  const float* logits = elements<float>(op.logits, row);

  float largest = -INFINITY;
  for (int64_t c = lane_index(); c < width; c += kWarpSize) largest = fmaxf(largest, logits[c]);
  largest = lanes_max(largest);
  float sum = 0;
  for (int64_t c = lane_index(); c < width; c += kWarpSize) sum += expf(logits[c] - largest);
  sum = lanes_sum(sum);

  const int32_t label = elements<int32_t>(op.classes)[row];
  for (int64_t c = lane_index(); c < width; c += kWarpSize) {
    const float shifted = logits[c] - largest;
    if (c == label) row_losses[row] = op.scale * (logf(sum) - shifted);
    elements<float>(op.d_logits, row)[c] = op.scale * (expf(shifted) / sum - (c == label));
  }
}

__global__ void squared_error(SquaredError op, double* row_losses) {
  const int64_t row = global_thread();
  if (row >= op.predictions.rows) return;
  const float error = elements<float>(op.predictions)[row] - elements<float>(op.targets)[row];
  row_losses[row] = op.scale * error * error;
  elements<float>(op.d_predictions)[row] = op.scale * 2 * error;
}

}  // namespace

void enqueue(const CrossEntropy& op, Call call) {
  launch<cross_entropy>(warp_per_row(op.logits), call, op, reinterpret_cast<double*>(call.scratch));
  enqueue_total(op.loss, TotalMode::kAdd, op.logits.rows, call);
}

void enqueue(const SquaredError& op, Call call) {
  launch<squared_error>({ceil_div(op.predictions.rows, kBlockThreads)}, call, op,
                        reinterpret_cast<double*>(call.scratch));
  enqueue_total(op.loss, TotalMode::kAdd, op.predictions.rows, call);
}

}  // namespace berth::cuda
