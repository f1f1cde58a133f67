#include "engine/nn/linear.h"

namespace berth {
namespace {

// The copy of a parameter that has the type of `other`.
Tensor matching(const Parameter& parameter, const Tensor& other) {
  return other.dtype == DType::kF32 ? parameter.value : parameter.low;
}

}  // namespace

void linear_forward(Device& device, Tensor y, Tensor x, const Linear& w) {
  device.run(Matmul{.c = y,
                    .a = x,
                    .b = matching(w.weight, x),
                    .transpose_b = !w.inputs_first,
                    .bias = matching(w.bias, y)});
}

void multiply(Device& device, Tensor y, Tensor x, const Linear& w) {
  linear_forward(device, y, x, {.weight = w.weight, .inputs_first = w.inputs_first});
}

void input_gradient(Device& device, Tensor d_x, Tensor d_y, const Linear& w, bool add) {
  device.run(Matmul{.c = d_x,
                    .a = d_y,
                    .b = matching(w.weight, d_y),
                    .transpose_b = w.inputs_first,
                    .accumulate = add});
}

void add_weight_gradient(Device& device, const Linear& w, Tensor d_y, Tensor x) {
  device.run(Matmul{.c = w.weight.gradient,
                    .a = w.inputs_first ? x : d_y,
                    .b = w.inputs_first ? d_y : x,
                    .transpose_a = true,
                    .accumulate = true});
}

void add_bias_gradient(Device& device, const Linear& w, Tensor d_y) {
  if (w.bias.value.present()) device.run(AddColumnSums{.sums = w.bias.gradient, .x = d_y});
}

void linear_backward(Device& device, Tensor d_x, Tensor d_y, Tensor x, const Linear& w) {
  add_weight_gradient(device, w, d_y, x);
  add_bias_gradient(device, w, d_y);
  input_gradient(device, d_x, d_y, w);
}

}  // namespace berth
