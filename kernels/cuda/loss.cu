#include <cfloat>
#include <cmath>

#include "kernels/cuda/quad.cuh"
#include "kernels/cuda/reduce.cuh"

namespace berth::cuda {
namespace {

// The softmax of some logits is exp(logit - largest) / sum.
struct Softmax {
  float largest = -FLT_MAX;
  float sum = 0;
};

// That of both sets of logits.
__device__ Softmax operator+(Softmax a, Softmax b) {
  const float largest = fmaxf(a.largest, b.largest);
  return {largest, a.sum * expf(a.largest - largest) + b.sum * expf(b.largest - largest)};
}

// That of one thread's share of a row, in a single reading, when `threads` take its octets in turn.
__device__ Softmax own_softmax(const Tensor& logits, int64_t row, int thread, int threads) {
  Softmax own;
#pragma unroll 1
  for (int64_t col = thread * kOctet; col < logits.cols; col += threads * kOctet) {
    const Octet loaded = load<kOctet>(logits, row, col);
    const Octet x =
        make_octet([&](int i) { return col + i < logits.cols ? loaded[i] : -INFINITY; });
    float largest = own.largest;
#pragma unroll
    for (int i = 0; i < kOctet; ++i) largest = fmaxf(largest, x[i]);
    const Octet weights = make_octet([&](int i) { return fast_exp(x[i] - largest); });
    own = {largest, own.sum * fast_exp(own.largest - largest) + total(weights)};
  }
  return own;
}

// That of all the lanes' logits, for each of them.
__device__ Softmax lanes_softmax(Softmax own) {
  const float largest = lanes_max(own.largest);
  return {largest, lanes_sum(own.sum * expf(own.largest - largest))};
}

// The gradient of scale * the cross-entropy, for logits among which number `wanted` is the class's.
__device__ Octet softmax_gradient(Octet logits, Softmax whole, int64_t wanted, float scale) {
  const float factor = scale / whole.sum;
  return make_octet([&](int i) {
    return fast_exp(logits[i] - whole.largest) * factor - (i == wanted ? scale : 0);
  });
}

// For all of a warp's lanes, against a target that need not add up to 1. Returns the row's loss.
__device__ float weighted_cross_entropy(const CrossEntropy& op, int64_t row, int32_t label,
                                        Softmax whole) {
  const float spread = op.smoothing / static_cast<float>(op.logits.cols);
  const auto target = [&](int64_t col) {
    const float share = (col == label ? 1 - op.smoothing : 0) + spread;
    return op.weights.cols > 0 ? share * elements<float>(op.weights)[col] : share;
  };
  float sum = 0, below_largest = 0;
  for (int64_t col = lane_index(); col < op.logits.cols; col += kWarpSize) {
    sum += target(col);
    below_largest += target(col) * (whole.largest - *elements<float>(op.logits, row, col));
  }
  sum = lanes_sum(sum);
  for (int64_t col = lane_index(); col < op.logits.cols; col += kWarpSize) {
    const float chance = expf(*elements<float>(op.logits, row, col) - whole.largest) / whole.sum;
    *elements<float>(op.d_logits, row, col) = op.scale * (sum * chance - target(col));
  }
  return sum * logf(whole.sum) + lanes_sum(below_largest);
}

__global__ void cross_entropy(CrossEntropy op, double* row_losses) {
  const int64_t row = global_warp();
  if (row >= op.logits.rows) return;
  const int32_t label = elements<int32_t>(op.classes)[row];
  if (label < 0) {
    for_own_columns(op.logits, [&](int64_t col) { store_f32(op.d_logits, row, col, Quad{}); });
    if (lane_index() == 0) row_losses[row] = 0;
    return;
  }
  const Softmax whole = lanes_softmax(own_softmax(op.logits, row, lane_index(), kWarpSize));
  if (op.weights.cols > 0 || op.smoothing > 0) {
    const float loss = weighted_cross_entropy(op, row, label, whole);
    if (lane_index() == 0) row_losses[row] = op.scale * loss;
    return;
  }
  if (lane_index() == 0) {
    const float wanted_logit = *elements<float>(op.logits, row, label);
    row_losses[row] = op.scale * (logf(whole.sum) + (whole.largest - wanted_logit));
  }
  for_own_columns<kOctet>(op.logits, [&](int64_t col) {
    const Octet x = load_f32<kOctet>(op.logits, row, col);
    store_f32(op.d_logits, row, col, softmax_gradient(x, whole, label - col, op.scale));
  });
}

__global__ void squared_error(SquaredError op, double* row_losses) {
  const int64_t row = global_thread();
  if (row >= op.predictions.rows) return;
  const float error = elements<float>(op.predictions)[row] - elements<float>(op.targets)[row];
  row_losses[row] = op.scale * error * error;
  elements<float>(op.d_predictions)[row] = op.scale * 2 * error;
}

__global__ void binary_cross_entropy(BinaryCrossEntropy op, double* row_losses) {
  const int64_t row = global_warp();
  if (row >= op.logits.rows) return;
  float sum = 0;
  for (int64_t c = lane_index(); c < op.logits.cols; c += kWarpSize) {
    const float logit = *elements<float>(op.logits, row, c);
    const float target = *elements<float>(op.targets, row, c);
    const float odds = expf(-fabsf(logit));
    // How much more than usual the term for yes counts.
    const float more =
        op.positive_weights.cols > 0 ? (elements<float>(op.positive_weights)[c] - 1) * target : 0;
    sum += fmaxf(logit, 0) - logit * target + log1pf(odds);
    sum += more * (fmaxf(-logit, 0) + log1pf(odds));
    const float yes = (logit < 0 ? odds : 1) / (1 + odds);
    const float no = (logit < 0 ? 1 : odds) / (1 + odds);
    *elements<float>(op.d_logits, row, c) = op.scale * (yes - target - more * no);
  }
  sum = lanes_sum(sum);
  if (lane_index() == 0) row_losses[row] = op.scale * sum;
}

__global__ void contrastive_loss(ContrastiveLoss op, double* row_losses) {
  const int64_t row = global_thread();
  if (row >= op.cosines.rows) return;
  const float target = elements<float>(op.targets)[row];
  const float distance = 1 - elements<float>(op.cosines)[row];
  const float lack = fmaxf(0, op.margin - distance);
  row_losses[row] = op.scale * (target * distance * distance + (1 - target) * lack * lack) / 2;
  elements<float>(op.d_cosines)[row] = op.scale * ((1 - target) * lack - target * distance);
}

// A warp has one column of one list.
__global__ void list_cross_entropy(ListCrossEntropy op, int64_t softmaxes, double* losses) {
  if (global_warp() >= softmaxes) return;
  const int32_t* bounds = elements<int32_t>(op.offsets) + global_warp() / op.logits.cols;
  const int64_t col = global_warp() % op.logits.cols;
  Softmax own;
  for (int64_t row = bounds[0] + lane_index(); row < bounds[1]; row += kWarpSize) {
    own = own + Softmax{*elements<float>(op.logits, row, col), 1};
  }
  const Softmax whole = lanes_softmax(own);
  float loss = 0;
  for (int64_t row = bounds[0] + lane_index(); row < bounds[1]; row += kWarpSize) {
    const float target = *elements<float>(op.targets, row, col);
    const float below = whole.largest - *elements<float>(op.logits, row, col);
    loss += target * (logf(whole.sum) + below);
    *elements<float>(op.d_logits, row, col) = op.scale * (expf(-below) / whole.sum - target);
  }
  loss = lanes_sum(loss);
  if (lane_index() == 0) losses[global_warp()] = op.scale * loss;
}

// A warp has a list.
__global__ void margin_loss(MarginLoss op, int64_t lists, double* losses) {
  if (global_warp() >= lists) return;
  const int32_t* bounds = elements<int32_t>(op.offsets) + global_warp();
  const int32_t first = bounds[0];
  const float* values = elements<float>(op.values);
  const float* targets = elements<float>(op.targets);
  float loss = 0;
  float slopes = 0;
  for (int64_t row = first + 1 + lane_index(); row < bounds[1]; row += kWarpSize) {
    const float lead = values[first] - values[row];
    float slope = 0;
    if (op.targets.cols > 0) {
      const float error = lead - (targets[first] - targets[row]);
      loss += error * error;
      slope = 2 * error * op.scale;
    } else if (!(lead + op.margin <= 0)) {  // A NaN must reach the loss.
      loss += lead + op.margin;
      slope = op.scale;
    }
    slopes += slope;
    elements<float>(op.d_values)[row] = -slope;
  }
  loss = lanes_sum(loss);
  slopes = lanes_sum(slopes);
  if (lane_index() != 0) return;
  elements<float>(op.d_values)[first] = slopes;
  losses[global_warp()] = op.scale * loss;
}

// A vocabulary is too wide for a warp, so a block has a row. The larger the blocks, the fewer rows
// are under way at once, and the likelier each is to be in the cache for its second reading.
constexpr int kMostLogitThreads = kWarpSize * kWarpSize;

constexpr int threads_for(const Tensor& logits) {
  const int64_t wanted = round_up(ceil_div(logits.cols, kOctet), kWarpSize);
  return wanted < kMostLogitThreads ? static_cast<int>(wanted) : kMostLogitThreads;
}

Grid block_per_row(const Tensor& logits) {
  return {logits.rows, 1, threads_for(logits), kWarpSize * sizeof(Softmax)};
}

struct RowSummary {
  Softmax softmax;
  float wanted_logit = 0;
};

// For all of the block's threads, which may then write to the row. `wanted` may be outside it.
__device__ RowSummary summarise_row(const Tensor& logits, int64_t row, int64_t wanted) {
  const int threads = threads_for(logits);
  const float wanted_logit = wanted < 0 ? 0 : load(logits, row, wanted)[0];
  const Softmax of_warp = lanes_softmax(own_softmax(logits, row, threadIdx.x, threads));
  auto& of_warps = shared<Softmax[kWarpSize]>();
  if (lane_index() == 0) of_warps[warp_index()] = of_warp;
  __syncthreads();
  return {lanes_softmax(lane_index() < threads / kWarpSize ? of_warps[lane_index()] : Softmax{}),
          wanted_logit};
}

__global__ void __launch_bounds__(kMostLogitThreads) summarise_logits(SummariseLogits op) {
  const int64_t row = blockIdx.x;
  const auto [shard, wanted_logit] =
      summarise_row(op.logits, row, elements<int32_t>(op.classes)[row] - op.first);
  if (threadIdx.x == 0)
    store_f32(op.summary, row, 0, Quad{{shard.largest, shard.sum, wanted_logit}});
}

__global__ void __launch_bounds__(kMostLogitThreads)
    sharded_cross_entropy(ShardedCrossEntropy op, double* scaled_losses) {
  const int64_t row = blockIdx.x;
  const int64_t wanted = elements<int32_t>(op.classes)[row] - op.first;
  RowSummary whole = op.summaries.cols == 0 ? summarise_row(op.logits, row, wanted) : RowSummary{};
  for (int64_t shard = 0; shard < op.summaries.rows; ++shard) {
    const float* summary = elements<float>(op.summaries, shard, 3 * row);
    whole = {whole.softmax + Softmax{summary[0], summary[1]}, whole.wanted_logit + summary[2]};
  }
  if (threadIdx.x == 0) {
    const float loss = logf(whole.softmax.sum) + (whole.softmax.largest - whole.wanted_logit);
    elements<float>(op.row_losses)[row] = loss;
    scaled_losses[row] = op.scale * loss;
  }
  // From the end, which was read last.
  const int64_t step = threads_for(op.logits) * kOctet;
#pragma unroll 1
  for (int64_t col = round_up(op.logits.cols, kOctet) - (threadIdx.x + 1) * kOctet; col >= 0;
       col -= step) {
    const Octet x = load<kOctet>(op.logits, row, col);
    store(op.logits, row, col, softmax_gradient(x, whole.softmax, wanted - col, op.scale));
  }
}

// A warp sums the terms of the pairs that its row is in, which is its gradient but for a factor.
__global__ void sum_ranked_pairs(RankingLoss op, double* row_terms) {
  const int64_t row = global_warp();
  if (row >= op.scores.rows) return;
  const float* scores = elements<float>(op.scores);
  const float* targets = elements<float>(op.targets);
  float above = 0;
  float below = 0;
  for (int64_t other = lane_index(); other < op.scores.rows; other += kWarpSize) {
    if (targets[row] < targets[other]) above += expf(scores[row] - scores[other]);
    if (targets[other] < targets[row]) below += expf(scores[other] - scores[row]);
  }
  above = lanes_sum(above);
  below = lanes_sum(below);
  if (lane_index() != 0) return;
  row_terms[row] = above;
  elements<float>(op.d_scores)[row] = above - below;
}

__global__ void finish_ranking(RankingLoss op, const float* all_terms) {
  const int64_t row = global_thread();
  if (row == 0) *elements<float>(op.loss) += op.scale * log1pf(*all_terms);
  if (row < op.scores.rows) elements<float>(op.d_scores)[row] *= op.scale / (1 + *all_terms);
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

void enqueue(const BinaryCrossEntropy& op, Call call) {
  launch<binary_cross_entropy>(warp_per_row(op.logits), call, op,
                               reinterpret_cast<double*>(call.scratch));
  enqueue_total(op.loss, TotalMode::kAdd, op.logits.rows, call);
}

void enqueue(const ContrastiveLoss& op, Call call) {
  launch<contrastive_loss>({ceil_div(op.cosines.rows, kBlockThreads)}, call, op,
                           reinterpret_cast<double*>(call.scratch));
  enqueue_total(op.loss, TotalMode::kAdd, op.cosines.rows, call);
}

void enqueue(const ListCrossEntropy& op, Call call) {
  launch<list_cross_entropy>({ceil_div(op.softmaxes(), kBlockWarps)}, call, op, op.softmaxes(),
                             reinterpret_cast<double*>(call.scratch));
  enqueue_total(op.loss, TotalMode::kAdd, op.softmaxes(), call);
}

void enqueue(const MarginLoss& op, Call call) {
  launch<margin_loss>({ceil_div(op.lists(), kBlockWarps)}, call, op, op.lists(),
                      reinterpret_cast<double*>(call.scratch));
  enqueue_total(op.loss, TotalMode::kAdd, op.lists(), call);
}

void enqueue(const SummariseLogits& op, Call call) {
  launch<summarise_logits>(block_per_row(op.logits), call, op);
}

void enqueue(const ShardedCrossEntropy& op, Call call) {
  launch<sharded_cross_entropy>(block_per_row(op.logits), call, op,
                                reinterpret_cast<double*>(call.scratch));
  enqueue_total(op.loss, TotalMode::kAdd, op.logits.rows, call);
}

void enqueue(const RankingLoss& op, Call call) {
  const int64_t rows = op.scores.rows;
  const Tensor all_terms{call.scratch + rows * sizeof(double), DType::kF32, 1, 1, 1};
  launch<sum_ranked_pairs>(warp_per_row(op.scores), call, op,
                           reinterpret_cast<double*>(call.scratch));
  enqueue_total(all_terms, TotalMode::kSet, rows, call);
  launch<finish_ranking>({ceil_div(rows, kBlockThreads)}, call, op, all_terms.as<float>());
}

}  // namespace berth::cuda
