#pragma once

// The losses. kernels/ops.h has the rules that all ops follow.

#include <cstdint>

#include "kernels/cuda/scratch.h"
#include "kernels/expect.h"
#include "kernels/work.h"

namespace berth {

inline void check_loss(const Expect& expect, const Tensor& loss, const Tensor& d_inputs,
                       const Tensor& inputs, int64_t cols) {
  expect.f32("loss", loss, {1, 1});
  expect.f32("the input", inputs, {inputs.rows, cols});
  expect.f32("the gradient", d_inputs, inputs);
}

// loss += scale * the sum of the rows' cross-entropies, and d_logits = the gradient of that. A
// row whose class is negative has no loss and a gradient of zero. As in PyTorch, a row's target is
// 1 - smoothing at its class plus smoothing / n at every one, each times that class's weight.
struct CrossEntropy {
  Tensor loss;      // f32 [1, 1]
  Tensor d_logits;  // f32 [m, n]
  Tensor logits;    // f32 [m, n]
  Tensor classes;   // i32 [1, m]
  float scale = 1;
  Tensor weights;  // f32 [1, n], optional
  float smoothing = 0;

  void check(const Expect& expect) const {
    check_loss(expect, loss, d_logits, logits, logits.cols);
    expect.i32("classes", classes, logits.rows);
    if (weights.present()) expect.f32("weights", weights, {1, logits.cols});
  }
  void count(Work& work) const { work.move(logits, d_logits); }
  Scratch scratch(const DeviceTraits&) const { return {0, logits.rows * cuda::kDouble}; }
};

// loss += scale * the sum of (prediction - target)², and d_predictions = the gradient of that.
struct SquaredError {
  Tensor loss;           // f32 [1, 1]
  Tensor d_predictions;  // f32 [m, 1]
  Tensor predictions;    // f32 [m, 1]
  Tensor targets;        // f32 [1, m]
  float scale = 1;

  void check(const Expect& expect) const {
    check_loss(expect, loss, d_predictions, predictions, 1);
    expect.f32("targets", targets, {1, predictions.rows});
  }
  void count(Work& work) const { work.move(predictions, targets, d_predictions); }
  Scratch scratch(const DeviceTraits&) const { return {0, predictions.rows * cuda::kDouble}; }
};

// loss += scale * the sum over all elements of the binary cross-entropy of sigmoid(logit) against
// its target, and d_logits = the gradient of that.
struct BinaryCrossEntropy {
  Tensor loss;      // f32 [1, 1]
  Tensor d_logits;  // f32 [m, n]
  Tensor logits;    // f32 [m, n]
  Tensor targets;   // f32 [m, n], each from 0 to 1
  float scale = 1;
  Tensor positive_weights;  // f32 [1, n], optional. Of the term for yes, as PyTorch's pos_weight.

  void check(const Expect& expect) const {
    check_loss(expect, loss, d_logits, logits, logits.cols);
    expect.f32("targets", targets, logits);
    if (positive_weights.present()) {
      expect.f32("positive_weights", positive_weights, {1, logits.cols});
    }
  }
  void count(Work& work) const { work.move(logits, targets, d_logits); }
  Scratch scratch(const DeviceTraits&) const { return {0, logits.rows * cuda::kDouble}; }
};

// loss += scale * the sum of (y·D² + (1 - y)·max(0, margin - D)²) / 2, where y is a row's target
// and D = 1 - its cosine, and d_cosines = the gradient of that.
struct ContrastiveLoss {
  Tensor loss;       // f32 [1, 1]
  Tensor d_cosines;  // f32 [m, 1]
  Tensor cosines;    // f32 [m, 1]
  Tensor targets;    // f32 [1, m]
  float margin = 0;
  float scale = 1;

  void check(const Expect& expect) const {
    SquaredError{loss, d_cosines, cosines, targets}.check(expect);
  }
  void count(Work& work) const { work.move(cosines, targets, d_cosines); }
  Scratch scratch(const DeviceTraits&) const { return {0, cosines.rows * cuda::kDouble}; }
};

// In the next two, list e is rows [offsets[e], offsets[e + 1]), which are at least one. They set
// the gradients of the lists' rows, and of no others.

// loss += scale * the sum, over lists and columns, of -Σ target·log(softmax(logit)), where the
// softmax is down the list.
struct ListCrossEntropy {
  Tensor loss;      // f32 [1, 1]
  Tensor d_logits;  // f32 [m, n]
  Tensor logits;    // f32 [m, n]
  Tensor targets;   // f32 [m, n]. Those of a list's column add up to 1.
  Tensor offsets;   // i32 [1, lists + 1], from 0 to at most m
  float scale = 1;

  int64_t softmaxes() const { return (offsets.cols - 1) * logits.cols; }
  void check(const Expect& expect) const {
    BinaryCrossEntropy{loss, d_logits, logits, targets}.check(expect);
    expect.i32("offsets", offsets, offsets.cols);
    expect.that(offsets.cols > 1, "there is no list");
  }
  void count(Work& work) const { work.move(logits, targets, d_logits); }
  Scratch scratch(const DeviceTraits&) const { return {0, softmaxes() * cuda::kDouble}; }
};

// Compares the first row of each list with each of its others. With `lead` for the first's value
// less the other's, loss += scale * the sum of (lead - the same of their targets)² or, if there are
// no targets, of max(0, lead + margin).
struct MarginLoss {
  Tensor loss;      // f32 [1, 1]
  Tensor d_values;  // f32 [m, 1]
  Tensor values;    // f32 [m, 1]
  Tensor targets;   // Optional, f32 [m, 1]
  Tensor offsets;   // i32 [1, lists + 1], from 0 to at most m
  float margin = 0;
  float scale = 1;

  int64_t lists() const { return offsets.cols - 1; }
  void check(const Expect& expect) const {
    check_loss(expect, loss, d_values, values, 1);
    if (targets.present()) expect.f32("targets", targets, values);
    expect.i32("offsets", offsets, offsets.cols);
    expect.that(lists() > 0, "there is no list");
  }
  void count(Work& work) const { work.move(values, targets, d_values); }
  Scratch scratch(const DeviceTraits&) const { return {0, lists() * cuda::kDouble}; }
};

// The first half of a cross-entropy whose classes are divided among shards. This shard's logits are
// those of the classes from `first` on. For each row r:
//   summary[r] = (the largest logit, the sum of exp(logit - largest), the logit of classes[r]),
// the last being 0 if that class is another shard's.
struct SummariseLogits {
  Tensor summary;  // f32 [m, 3]
  Tensor logits;   // compute [m, n], strided
  Tensor classes;  // i32 [1, m]
  int32_t first = 0;

  void check(const Expect& expect) const {
    expect.real("logits", logits, logits, kStrided);
    expect.i32("classes", classes, logits.rows);
    expect.f32("summary", summary, {logits.rows, 3});
  }
  void count(Work& work) const { work.move(logits); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// The second half, given every shard's summary. Sets each row's cross-entropy over all the classes,
// adds scale * the sum of those to `loss`, and replaces this shard's logits with its gradient.
// Logits that are not divided need no first half, and so no summaries: each row is then summarised
// just before it is replaced, and is read again from the cache.
struct ShardedCrossEntropy {
  Tensor loss;        // f32 [1, 1]
  Tensor row_losses;  // f32 [m, 1], not scaled
  Tensor logits;      // compute [m, n], strided, in place
  Tensor summaries;   // Optional, f32 [shards, 3 * m]: a shard's summary in each row
  Tensor classes;     // i32 [1, m]
  int32_t first = 0;
  float scale = 1;

  void check(const Expect& expect) const {
    expect.real("logits", logits, logits, kStrided);
    expect.i32("classes", classes, logits.rows);
    expect.f32("loss", loss, {1, 1});
    expect.f32("row_losses", row_losses, {logits.rows, 1});
    if (summaries.present()) expect.f32("summaries", summaries, {summaries.rows, 3 * logits.rows});
    expect.that(summaries.present() || first == 0, "a shard's logits need the summaries");
  }
  void count(Work& work) const { work.move(logits, logits); }
  Scratch scratch(const DeviceTraits&) const { return {0, logits.rows * cuda::kDouble}; }
};

// CoSENT: loss += scale * log(1 + the sum of exp(scores[i] - scores[j]) over all i and j with
// targets[i] < targets[j]), and d_scores = the gradient of that. No score exceeds 32 in size.
struct RankingLoss {
  Tensor loss;      // f32 [1, 1]
  Tensor d_scores;  // f32 [m, 1]
  Tensor scores;    // f32 [m, 1]
  Tensor targets;   // f32 [1, m]
  float scale = 1;

  void check(const Expect& expect) const {
    check_loss(expect, loss, d_scores, scores, 1);
    expect.f32("targets", targets, {1, scores.rows});
  }
  void count(Work& work) const { work.move(scores, targets, d_scores); }
  Scratch scratch(const DeviceTraits&) const {
    return {2 * scores.rows, scores.rows * cuda::kDouble + cuda::kFloat};
  }
};

}  // namespace berth
