#pragma once

// The optimizers' ops. kernels/ops.h has the rules that all ops follow.

#include "kernels/cuda/scratch.h"
#include "kernels/expect.h"
#include "kernels/work.h"

namespace berth {

// total += the sum of x², to within 1e-6 relative even over 10⁹ elements.
struct SumSquares {
  Tensor total;  // f32 [1, 1]
  Tensor x;      // f32 [1, n]

  void check(const Expect& expect) const {
    expect.f32("total", total, {1, 1});
    expect.f32("x", x, {1, x.cols});
  }
  void count(Work& work) const { work.move(x); }
  Scratch scratch(const DeviceTraits&) const {
    return {0, cuda::sum_squares_blocks(x.cols) * cuda::kDouble};
  }
};

// What a stored gradient is multiplied by, to undo the loss scale and to clip it:
//   clip = unscale * min(1, max_norm / (unscale * √squared_norm + 1e-6)),
// or just unscale if max_norm is 0. A squared_norm that is not finite means that the step has
// overflowed. An op that is given one changes nothing, but clears its gradient as it would have.
struct Clipping {
  Tensor squared_norm;  // f32 [1, 1]: of the whole model's gradient, as it is stored
  float max_norm = 0;
  float unscale = 1;

  void check(const Expect& expect) const { expect.f32("squared_norm", squared_norm, {1, 1}); }
};

inline void check_compute_weights(const Expect& expect, const Tensor& copy, const Tensor& weights) {
  if (!copy.present()) return;
  expect.that(copy.dtype != DType::kF32, "compute_weights is not of 16 bits");
  expect.real("compute_weights", copy, weights, kStrided);
}

// One pass that unscales, clips, takes torch.optim.AdamW's step, casts, and clears the gradient:
//   g = gradient * clip;
//   mean += (g - mean) * one_minus_beta1;  variance += (g² - variance) * one_minus_beta2;
//   weights = weights * decay - step_size * mean / (√variance * variance_scale + epsilon);
//   compute_weights = weights;  gradient = 0.
// A row's result has the same bits whichever other rows are updated.
struct AdamW {
  Tensor weights;          // f32 [m, n]
  Tensor compute_weights;  // Optional, bf16 or fp16 [m, n]
  Tensor gradient;         // f32 [m, n]
  Tensor mean;             // f32 [m, n]
  Tensor variance;         // f32 [m, n]
  Tensor rows;             // Optional, i32 [1, k], none twice. The other rows are left alone.
  bool clears_gradient = true;
  Clipping clipping;
  float one_minus_beta1 = 0;
  float one_minus_beta2 = 0;
  float decay = 1;           // 1 - learning rate * weight decay
  float step_size = 0;       // learning rate / (1 - beta1^t)
  float variance_scale = 1;  // 1 / √(1 - beta2^t)
  float epsilon = 0;

  // As many rows of a tensor as are updated, for their shape.
  Tensor updated(const Tensor& whole) const {
    return rows.present() ? whole.slice_rows(0, rows.cols) : whole;
  }
  void check(const Expect& expect) const {
    expect.f32("weights", weights, weights);
    expect.f32("gradient", gradient, weights);
    expect.f32("mean", mean, weights);
    expect.f32("variance", variance, weights);
    if (rows.present()) expect.i32("rows", rows, rows.cols);
    clipping.check(expect);
    check_compute_weights(expect, compute_weights, weights);
  }
  // The weights and both moments are read and written, and the gradient is read.
  void count(Work& work) const {
    const Tensor each = updated(weights);
    work.move(each, each, each, each, each, each, each, clears_gradient ? each : Tensor{},
              updated(compute_weights));
  }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// Adafactor takes four ops, since its statistics span tensors that shards hold only blocks of.

// Adds the sums of x² along each row to row_sums, and down each column to col_sums.
struct AddSquareSums {
  Tensor row_sums;  // f32 [1, m]
  Tensor col_sums;  // f32 [1, n]
  Tensor x;         // f32 [m, n], strided

  void check(const Expect& expect) const {
    expect.f32("the matrix", x, x, kStrided);
    expect.f32("the rows' vector", row_sums, {1, x.rows});
    expect.f32("the columns' vector", col_sums, {1, x.cols});
  }
  void count(Work& work) const { work.move(x); }
  Scratch scratch(const DeviceTraits&) const {
    return {x.rows == 1 ? 0 : 2 * x.cols,
            cuda::partial_column_sums_bytes(x) + cuda::padded_bytes(cuda::partial_row_sums(x))};
  }
};

// For one whole tensor, updates the running means of its squared gradient, and replaces the sums
// with factors. Its result does not depend on the device's number of threads.
//   row_means += (clip² * rows / n + 1e-30 - row_means) * one_minus_beta, and likewise cols / m;
//   rows = 1 / √(row_means / the mean of row_means);  cols = 1 / √col_means.
struct AdafactorFactors {
  Tensor rows;       // f32 [1, m], in place
  Tensor cols;       // f32 [1, n], in place
  Tensor row_means;  // f32 [1, m]
  Tensor col_means;  // f32 [1, n]
  Clipping clipping;
  float one_minus_beta = 1;

  void check(const Expect& expect) const {
    expect.f32("rows", rows, {1, rows.cols});
    expect.f32("cols", cols, {1, cols.cols});
    expect.f32("row_means", row_means, rows);
    expect.f32("col_means", col_means, cols);
    clipping.check(expect);
  }
  void count(Work& work) const {
    work.move(rows, rows, cols, cols, row_means, row_means, col_means, col_means);
  }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// gradient[r, c] = gradient[r, c] * clip * rows[r] * cols[c], which is the update before its own
// clipping, and squares += the sum of its squares, to within 1e-6 relative. Where the gradient is
// zero so is the update, although rows[r] * cols[c] might overflow.
struct AdafactorScale {
  Tensor gradient;  // f32 [m, n], strided, in place
  Tensor squares;   // f32 [1, 1]
  Tensor rows;      // f32 [1, m]
  Tensor cols;      // f32 [1, n]
  Clipping clipping;

  void check(const Expect& expect) const {
    AddSquareSums{rows, cols, gradient}.check(expect);
    expect.f32("squares", squares, {1, 1});
    clipping.check(expect);
  }
  void count(Work& work) const { work.move(gradient, gradient); }
  Scratch scratch(const DeviceTraits&) const {
    return {0, cuda::sum_squares_blocks(gradient.size()) * cuda::kDouble};
  }
};

//   weights = weights * decay - learning_rate * update / max(1, √(squares / elements));
//   compute_weights = weights;  update = 0.
struct AdafactorStep {
  Tensor weights;          // f32 [m, n], strided
  Tensor compute_weights;  // Optional, bf16 or fp16 [m, n], strided
  Tensor update;           // f32 [m, n], strided
  Tensor squares;          // f32 [1, 1]: over the whole tensor
  Clipping clipping;       // Only for whether the step has overflowed.
  float elements = 1;      // In the whole tensor.
  float decay = 1;         // 1 - learning rate * weight decay
  float learning_rate = 0;

  void check(const Expect& expect) const {
    expect.f32("weights", weights, weights, kStrided);
    expect.f32("update", update, weights, kStrided);
    expect.f32("squares", squares, {1, 1});
    clipping.check(expect);
    check_compute_weights(expect, compute_weights, weights);
  }
  void count(Work& work) const { work.move(weights, weights, update, update, compute_weights); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

}  // namespace berth
