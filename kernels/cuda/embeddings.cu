#include <cmath>

#include "kernels/cuda/quad.cuh"
#include "kernels/cuda/reduce.cuh"

namespace berth::cuda {
namespace {

// A launch in which a block has one strip of the columns of one text. Its warps take the text's
// rows in turn.
Grid block_per_text(const Tensor& pooled) {
  return {pooled.rows, ceil_div(pooled.cols, kStripColumns), kBlockThreads,
          kBlockThreads * sizeof(Quad)};
}

struct TextStrip {
  int64_t first_row;
  int64_t end_row;
  int64_t col;  // Of this lane's quad.

  __device__ float weight(Pooling pooling, int64_t row) const {
    return pooling_weight(pooling, row - first_row, end_row - first_row);
  }
  __device__ float factor(Pooling pooling) const {
    const float total = pooling_total(pooling, end_row - first_row);
    return 1 / (pooling == Pooling::kMeanSqrtLength ? sqrtf(total) : total);
  }
};

__device__ TextStrip own_text(const Tensor& offsets) {
  const int32_t* bounds = elements<int32_t>(offsets) + blockIdx.x;
  return {bounds[0], bounds[1], blockIdx.y * kStripColumns + lane_index() * kQuad};
}

__global__ void sum_rows(PoolRows op) {
  const TextStrip text = own_text(op.offsets);
  Quad sum;
  for (int64_t row = text.first_row + warp_index(); row < text.end_row; row += kBlockWarps) {
    sum = sum + load_f32(op.x, row, text.col) * text.weight(op.pooling, row);
  }
  sum = warps_sum(sum);
  if (warp_index() == 0) store_f32(op.out, blockIdx.x, text.col, sum * text.factor(op.pooling));
}

__global__ void sum_rows_backward(PoolRowsBackward op) {
  const TextStrip text = own_text(op.offsets);
  const Quad share = load_f32(op.d_out, blockIdx.x, text.col) * text.factor(op.pooling);
  for (int64_t row = text.first_row + warp_index(); row < text.end_row; row += kBlockWarps) {
    const Quad before = op.accumulate ? load_f32(op.d_x, row, text.col) : Quad{};
    store_f32(op.d_x, row, text.col, before + share * text.weight(op.pooling, row));
  }
}

// A thread has one column of one text, and so a warp reads each row side by side.
Grid thread_per_element(const Tensor& pooled) { return {ceil_div(pooled.size(), kBlockThreads)}; }

__device__ int64_t row_of_maximum(const Tensor& x, const int32_t* bounds, int64_t col) {
  int64_t best = bounds[0];
  float largest = *elements<float>(x, best, col);
  for (int64_t row = best + 1; row < bounds[1]; ++row) {
    const float value = *elements<float>(x, row, col);
    if (value > largest) {
      largest = value;
      best = row;
    }
  }
  return best;
}

__global__ void max_rows(PoolRows op) {
  const int64_t text = global_thread() / op.x.cols;
  const int64_t col = global_thread() % op.x.cols;
  if (text >= op.out.rows) return;
  const int64_t best = row_of_maximum(op.x, elements<int32_t>(op.offsets) + text, col);
  *elements<float>(op.out, text, col) = *elements<float>(op.x, best, col);
}

__global__ void max_rows_backward(PoolRowsBackward op) {
  const int64_t text = global_thread() / op.x.cols;
  const int64_t col = global_thread() % op.x.cols;
  if (text >= op.d_out.rows) return;
  const int32_t* bounds = elements<int32_t>(op.offsets) + text;
  for (int64_t row = bounds[0]; !op.accumulate && row < bounds[1]; ++row) {
    *elements<float>(op.d_x, row, col) = 0;
  }
  *elements<float>(op.d_x, row_of_maximum(op.x, bounds, col), col) +=
      *elements<float>(op.d_out, text, col);
}

// For all the lanes of the row's warp.
__device__ float row_dot(const Tensor& a, const Tensor& b, int64_t row) {
  float sum = 0;
  for_own_columns(
      a, [&](int64_t col) { sum += total(load_f32(a, row, col) * load_f32(b, row, col)); });
  return lanes_sum(sum);
}

__global__ void normalize_rows(NormalizeRows op) {
  const int64_t row = global_warp();
  if (row >= op.x.rows) return;
  const float factor = op.length / fmaxf(sqrtf(row_dot(op.x, op.x, row)), kShortestNorm);
  for_own_columns(
      op.x, [&](int64_t col) { store_f32(op.out, row, col, load_f32(op.x, row, col) * factor); });
}

// The part of the gradient that lies along x is lost, unless x is too short to be normalised.
__global__ void normalize_rows_backward(NormalizeRowsBackward op) {
  const int64_t row = global_warp();
  if (row >= op.x.rows) return;
  const float squares = row_dot(op.x, op.x, row);
  const float dot = row_dot(op.x, op.d, row);
  const float norm = sqrtf(squares);
  const float along = norm < kShortestNorm ? 0 : dot / squares;
  const float factor = op.length / fmaxf(norm, kShortestNorm);
  for_own_columns(op.x, [&](int64_t col) {
    store_f32(op.d, row, col,
              (load_f32(op.d, row, col) - load_f32(op.x, row, col) * along) * factor);
  });
}

// The first two stretches of `width` columns.
struct Halves {
  Halves(const Tensor& both, int64_t width)
      : u(both.slice_cols(0, width)), v(both.slice_cols(width, width)) {}

  Tensor u;
  Tensor v;
};

__global__ void pair_dots(Tensor dots, Halves pairs) {
  const int64_t row = global_warp();
  if (row >= dots.rows) return;
  const float dot = row_dot(pairs.u, pairs.v, row);
  if (lane_index() == 0) elements<float>(dots)[row] = dot;
}

__global__ void pair_dots_backward(Halves d_pairs, Tensor d_dots, Halves pairs) {
  const auto [row, col] = own_place<kQuad>(pairs.u);
  if (row >= d_dots.rows) return;
  const float d_dot = elements<float>(d_dots)[row];
  store_f32(d_pairs.u, row, col, load_f32(pairs.v, row, col) * d_dot);
  store_f32(d_pairs.v, row, col, load_f32(pairs.u, row, col) * d_dot);
}

__global__ void pair_distances(Tensor distances, Halves pairs) {
  const int64_t row = global_warp();
  if (row >= distances.rows) return;
  float squares = 0;
  for_own_columns(pairs.u, [&](int64_t col) {
    const Quad gap = load_f32(pairs.u, row, col) - load_f32(pairs.v, row, col);
    squares += total(gap * gap);
  });
  squares = lanes_sum(squares);
  if (lane_index() == 0) elements<float>(distances)[row] = sqrtf(squares);
}

__global__ void pair_distances_backward(Halves d_pairs, Tensor d_distances, Tensor distances,
                                        Halves pairs) {
  const auto [row, col] = own_place<kQuad>(pairs.u);
  if (row >= distances.rows) return;
  const float distance = elements<float>(distances)[row];
  const float factor = distance > 0 ? elements<float>(d_distances)[row] / distance : 0;
  const Quad gap = load_f32(pairs.u, row, col) - load_f32(pairs.v, row, col);
  store_f32(d_pairs.u, row, col, gap * factor);
  store_f32(d_pairs.v, row, col, gap * -factor);
}

__global__ void pair_features(Halves copies, Tensor distances, Halves pairs) {
  const auto [row, col] = own_place<kQuad>(distances);
  if (row >= distances.rows) return;
  const Quad u = load_f32(pairs.u, row, col);
  const Quad v = load_f32(pairs.v, row, col);
  store_f32(copies.u, row, col, u);
  store_f32(copies.v, row, col, v);
  store_f32(distances, row, col, make_quad([&](int i) { return fabsf(u[i] - v[i]); }));
}

__global__ void pair_features_backward(Halves d_pairs, Halves d_copies, Tensor d_distances,
                                       Halves pairs) {
  const auto [row, col] = own_place<kQuad>(d_distances);
  if (row >= d_distances.rows) return;
  const Quad u = load_f32(pairs.u, row, col);
  const Quad v = load_f32(pairs.v, row, col);
  const Quad sign = make_quad([&](int i) {
    return u[i] > v[i] ? 1.0F : u[i] < v[i] ? -1.0F : 0.0F;
  });
  const Quad d_difference = load_f32(d_distances, row, col) * sign;
  store_f32(d_pairs.u, row, col, load_f32(d_copies.u, row, col) + d_difference);
  store_f32(d_pairs.v, row, col, load_f32(d_copies.v, row, col) - d_difference);
}

}  // namespace

void enqueue(const PoolRows& op, Call call) {
  if (op.pooling == Pooling::kMax) return launch<max_rows>(thread_per_element(op.out), call, op);
  launch<sum_rows>(block_per_text(op.out), call, op);
}

void enqueue(const PoolRowsBackward& op, Call call) {
  if (op.pooling == Pooling::kMax) {
    return launch<max_rows_backward>(thread_per_element(op.d_out), call, op);
  }
  launch<sum_rows_backward>(block_per_text(op.d_out), call, op);
}

void enqueue(const NormalizeRows& op, Call call) {
  launch<normalize_rows>(warp_per_row(op.x), call, op);
}

void enqueue(const NormalizeRowsBackward& op, Call call) {
  launch<normalize_rows_backward>(warp_per_row(op.x), call, op);
}

void enqueue(const PairDots& op, Call call) {
  launch<pair_dots>(warp_per_row(op.pairs), call, op.dots, Halves(op.pairs, op.pairs.cols / 2));
}

void enqueue(const PairDotsBackward& op, Call call) {
  const int64_t n = op.pairs.cols / 2;
  const Halves pairs(op.pairs, n);
  launch<pair_dots_backward>(thread_per<kQuad>(pairs.u), call, Halves(op.d_pairs, n), op.d_dots,
                             pairs);
}

void enqueue(const PairDistances& op, Call call) {
  launch<pair_distances>(warp_per_row(op.pairs), call, op.distances,
                         Halves(op.pairs, op.pairs.cols / 2));
}

void enqueue(const PairDistancesBackward& op, Call call) {
  const int64_t n = op.pairs.cols / 2;
  const Halves pairs(op.pairs, n);
  launch<pair_distances_backward>(thread_per<kQuad>(pairs.u), call, Halves(op.d_pairs, n),
                                  op.d_distances, op.distances, pairs);
}

void enqueue(const PairFeatures& op, Call call) {
  const int64_t n = op.pairs.cols / 2;
  const Halves pairs(op.pairs, n);
  launch<pair_features>(thread_per<kQuad>(pairs.u), call, Halves(op.features, n),
                        op.features.slice_cols(2 * n, n), pairs);
}

void enqueue(const PairFeaturesBackward& op, Call call) {
  const int64_t n = op.pairs.cols / 2;
  const Halves pairs(op.pairs, n);
  launch<pair_features_backward>(thread_per<kQuad>(pairs.u), call, Halves(op.d_pairs, n),
                                 Halves(op.d_features, n), op.d_features.slice_cols(2 * n, n),
                                 pairs);
}

}  // namespace berth::cuda
