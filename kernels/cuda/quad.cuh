#pragma once

// Which quads or octets of a matrix a thread has, and what dropout does to them.

#include <cstdint>

#include "common/units.h"
#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/ops.h"
#include "kernels/random.h"

namespace berth::cuda {

// The key of one row of a dropout mask.
__device__ inline uint64_t mask_key(const Dropout& dropout, int64_t row, uint32_t head = 0) {
  if (dropout.rate == 0) return 0;
  return line_key(elements<uint64_t>(dropout.token_keys)[row], dropout.site,
                  dropout.first_head + head);
}

// What dropout multiplies one element by.
__device__ inline float mask_factor(const Dropout& dropout, uint64_t key, int64_t col) {
  if (dropout.rate == 0) return 1;
  const float kept = ptx::reciprocal(1 - dropout.rate);
  return is_dropped(key, col, drop_threshold(dropout.rate)) ? 0 : kept;
}

// `x` is the elements of a row from `col` on.
template <int N>
__device__ inline Floats<N> dropped(Floats<N> x, const Dropout& dropout, uint64_t key,
                                    int64_t col) {
  if (dropout.rate == 0) return x;
  return make_floats<N>([&](int i) { return x[i] * mask_factor(dropout, key, col + i); });
}

// A launch with one thread for each quad or octet of `shape`, and where that thread's begins.
template <int N>
inline Grid thread_per(const Tensor& shape) {
  return {ceil_div(shape.rows * ceil_div(shape.cols, N), kBlockThreads)};
}

struct Place {
  int64_t row;  // Past the last in the spare threads of the last block.
  int64_t col;
};

template <int N>
__device__ inline Place own_place(const Tensor& shape) {
  const int64_t per_row = ceil_div(shape.cols, N);
  return {global_thread() / per_row, global_thread() % per_row * N};
}

// A launch with one warp for each row of `shape`, and a lane's share of the row's quads or octets.
inline Grid warp_per_row(const Tensor& shape) { return {ceil_div(shape.rows, kBlockWarps)}; }

template <int N = kQuad, typename Visit>
__device__ inline void for_own_columns(const Tensor& shape, Visit visit) {
#pragma unroll 1
  for (int64_t col = lane_index() * N; col < shape.cols; col += kWarpSize * N) visit(col);
}

}  // namespace berth::cuda
