#ifndef BERTH_ENGINE_NN_LINEAR_H_
#define BERTH_ENGINE_NN_LINEAR_H_

// A linear layer's three products. Each is done in the precision of its input.

#include "engine/nn/weights.h"
#include "kernels/device.h"

namespace berth {

// y = x·weightᵀ + bias.
void linear_forward(Device& device, Tensor y, Tensor x, const Linear& w);
// y = x·weightᵀ, for a bias that the next op adds in passing.
void multiply(Device& device, Tensor y, Tensor x, const Linear& w);

// d_x = d_y·weight, or d_x += that.
void input_gradient(Device& device, Tensor d_x, Tensor d_y, const Linear& w, bool add = false);

// d_weight += d_yᵀ·x.
void add_weight_gradient(Device& device, const Linear& w, Tensor d_y, Tensor x);
void add_bias_gradient(Device& device, const Linear& w, Tensor d_y);

// All three gradients.
void linear_backward(Device& device, Tensor d_x, Tensor d_y, Tensor x, const Linear& w);

}  // namespace berth

#endif  // BERTH_ENGINE_NN_LINEAR_H_
