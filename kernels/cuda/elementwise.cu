#include <cmath>

#include "kernels/cuda/quad.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/scratch.h"

namespace berth::cuda {
namespace {

__global__ void copy_quads(Copy op) {
  const auto [row, col] = own_quad(op.in);
  if (row >= op.in.rows) return;
  const Quad mask = mask_quad(op.dropout, mask_key(op.dropout, row), col);
  store(op.out, row, col, load(op.in, row, col) * mask);
}

__global__ void broadcast_row(Tensor out, Tensor in) {
  const auto [row, col] = own_quad(out);
  if (row < out.rows) store(out, row, col, load(in, 0, col));
}

__device__ Quad normal_cdf(Quad x) {
  constexpr float kInverseSqrt2 = 0.70710678F;
  return make_quad([&](int i) { return 0.5F + 0.5F * erff(x[i] * kInverseSqrt2); });
}

__device__ Quad normal_density(Quad x) {
  constexpr float kInverseSqrt2Pi = 0.39894228F;
  return make_quad([&](int i) { return kInverseSqrt2Pi * expf(-0.5F * x[i] * x[i]); });
}

__global__ void bias_gelu(BiasGelu op) {
  const auto [row, col] = own_quad(op.x);
  if (row >= op.x.rows) return;
  const Quad x = load(op.x, row, col) + load(op.bias, 0, col);
  store(op.out, row, col, x * normal_cdf(x));
}

__global__ void bias_gelu_backward(BiasGeluBackward op, Tensor partials) {
  const int64_t col = strip_column();
  const Quad bias = load(op.bias, 0, col);
  Quad d_bias;
  for_own_rows(op.x, [&](int64_t row) {
    const Quad x = load(op.x, row, col) + bias;
    const Quad cdf = normal_cdf(x);
    const Quad d = load(op.d, row, col) * (cdf + x * normal_density(x));
    store(op.d, row, col, d);
    store(op.x, row, col, x * cdf);
    d_bias = d_bias + d;
  });
  store_partial(partials, d_bias);
}

__global__ void tanh_forward(Tanh op) {
  const auto [row, col] = own_quad(op.x);
  if (row >= op.x.rows) return;
  const Quad x = load(op.x, row, col);
  store(op.x, row, col, make_quad([&](int i) { return tanhf(x[i]); }));
}

__global__ void tanh_backward(TanhBackward op) {
  const auto [row, col] = own_quad(op.d);
  if (row >= op.d.rows) return;
  const Quad d = load(op.d, row, col);
  const Quad y = load(op.y, row, col);
  store(op.d, row, col, make_quad([&](int i) { return d[i] * (1 - y[i] * y[i]); }));
}

__global__ void adamw(AdamW op) {
  const int64_t col = global_thread() * kQuad;
  if (col >= op.weights.cols) return;
  const float norm = sqrtf(*elements<float>(op.squared_norm));
  const float clip = op.max_norm == 0 ? 1 : fminf(1, op.max_norm / (norm + 1e-6F));
  const Quad gradient = load(op.gradient, 0, col) * clip;
  Quad mean = load(op.mean, 0, col);
  Quad variance = load(op.variance, 0, col);
  Quad weights = load(op.weights, 0, col);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    mean[i] += (gradient[i] - mean[i]) * op.one_minus_beta1;
    variance[i] += (gradient[i] * gradient[i] - variance[i]) * op.one_minus_beta2;
    weights[i] = weights[i] * op.decay -
                 op.step_size * mean[i] / (sqrtf(variance[i]) * op.variance_scale + op.epsilon);
  }
  store(op.mean, 0, col, mean);
  store(op.variance, 0, col, variance);
  store(op.weights, 0, col, weights);
  store(op.low_weights, 0, col, weights);
  store(op.gradient, 0, col, {});
}

}  // namespace

void enqueue(const Zero& op, Call call) {
  check(cudaMemsetAsync(op.x.data, 0, op.x.bytes(), call.stream), "clearing a tensor");
}

void enqueue(const Copy& op, Call call) { launch<copy_quads>(thread_per_quad(op.in), call, op); }

void enqueue_broadcast(const Tensor& out, const Tensor& row, Call call) {
  launch<broadcast_row>(thread_per_quad(out), call, out, row);
}

void enqueue(const BiasGelu& op, Call call) { launch<bias_gelu>(thread_per_quad(op.x), call, op); }

void enqueue(const BiasGeluBackward& op, Call call) {
  const Tensor partials = partial_column_sums(op.d, call.scratch);
  launch<bias_gelu_backward>(block_per_strip(op.d, partials.rows), call, op, partials);
  enqueue_add_partials(op.d_bias, partials, call);
}

void enqueue(const Tanh& op, Call call) { launch<tanh_forward>(thread_per_quad(op.x), call, op); }

void enqueue(const TanhBackward& op, Call call) {
  launch<tanh_backward>(thread_per_quad(op.d), call, op);
}

void enqueue(const AdamW& op, Call call) { launch<adamw>(thread_per_quad(op.weights), call, op); }

}  // namespace berth::cuda
