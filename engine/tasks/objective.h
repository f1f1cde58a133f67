#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <vector>

#include "engine/data/token_file.h"
#include "engine/nn/forward.h"
#include "engine/nn/micro_batch.h"

namespace berth {

// A global batch, as one replica sees it.
struct Batch {
  int64_t rows = 0;
  std::vector<MicroBatch> mine;  // Perhaps none.
  std::vector<BatchRow> all;     // By place. A dry device needs none.
  // Ids and annotations that a task has made for this step, and that the rows point into.
  std::deque<std::vector<int32_t>> made;
};

// What the model makes of one row. Each objective says what its values are.
using RowOutput = std::vector<float>;

// One rank's part in finding a batch's gradient.
struct StepContext {
  const Model& model;
  const Batch& batch;
  Communicator& replicas;
  Tensor loss;         // f32 [1, 1], zero at first. The batch's loss is the sum of the replicas'.
  float loss_scale;    // The loss is multiplied by this, and with it the gradients.
  GradientsDone done;  // For the last backward pass alone.

  // For the backward pass of that number, from 0. Each of the replica's micro-batches has one.
  BackwardTurn turn(int64_t index) const {
    return {.is_first = index == 0, .done = index + 1 == std::ssize(batch.mine) ? done : nullptr};
  }
  // What each of that many terms is multiplied by, in a loss that is their mean.
  float weight_of_one(double terms) const { return loss_scale / static_cast<float>(terms); }
};

// A task's part on the device. Losses are normalised over the global batch, so that the sum of the
// gradients over micro-batches and replicas is the same however the batch is cut.
class Objective {
 public:
  virtual ~Objective() = default;

  // Sets the inputs and targets that are made afresh for each batch, in batch.all.
  virtual void prepare(Batch& /*batch*/) const {}
  // Annotations that would be valid for a prepared row of that many tokens, for a rehearsal. Where
  // tokens have targets every one has, so that all of the head runs.
  virtual std::vector<int32_t> made_up_annotations(int32_t /*tokens*/) const { return {}; }

  virtual void add_gradients(const StepContext& step) const = 0;
  // One for each row, and none from a dry device.
  virtual std::vector<RowOutput> infer(const Model& model, const MicroBatch& batch) const = 0;
  // How many values the row's output has, so that the host need hold only some rows' at a time. 0
  // if they are next to none.
  virtual int64_t output_size(const Model& /*model*/, const Example& /*row*/) const { return 0; }
  // Whether the loss compares a batch's rows with each other, so that a batch is scored whole.
  virtual bool spans_batch() const { return false; }

  // A mean loss on these rows that no sound training leads to. This one is for cross-entropies,
  // and well above that of a blind guess among so many classes.
  virtual double loss_limit(const TokenFile& /*rows*/, int64_t classes) const {
    return 2 + 2 * std::log(std::max<double>(2, static_cast<double>(classes)));
  }
};

// For a head that gives logits. A row's output is those, or each of its tokens' or texts' in turn.
class LogitsObjective : public Objective {
 public:
  void add_gradients(const StepContext& step) const final;
  std::vector<RowOutput> infer(const Model& model, const MicroBatch& batch) const override;
  int64_t output_size(const Model& model, const Example& row) const final;

 protected:
  struct Operands {
    Tensor loss;
    Tensor d_logits;
    Tensor logits;
    float scale = 1;
  };

  // Or the sum of their weights.
  virtual double terms_in_mean(const Batch& batch, int64_t /*labels*/) const { return batch.rows; }
  // Uploads the targets too.
  virtual Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const = 0;
};

// For a loss that is a sum over rows. Takes each of the replica's micro-batches forward, has
// `head` set the gradient of the transformer's output, and takes that back.
using HeadGradient = std::function<void(const Forward&, const MicroBatch&, Tensor d_output)>;
void train_each_micro_batch(const StepContext& step, const HeadGradient& head);

// How many tokens of the row, or of the whole batch, have a target.
int64_t count_targets(const BatchRow& row);
int64_t count_targets(const Batch& batch);

// A contiguous fp32 tensor's values, or none from a dry device.
std::vector<float> download_floats(Device& device, Tensor tensor);

// Sets a contiguous fp32 tensor, with little of it on the host at a time. `fill` is given each row
// as zeros, unless the device is dry.
void upload_rows(Device& device, Tensor tensor,
                 const std::function<void(int64_t row, std::span<float> values)>& fill);

// One value of each row, as a row on the device. `size` is the number of rows.
template <typename T>
Tensor upload_each(Device& device, int64_t size, std::span<const BatchRow> rows,
                   T Example::* field) {
  std::vector<T> values;
  for (const BatchRow& row : rows) values.push_back(row.example.*field);
  return upload_vector(device, std::is_integral_v<T> ? DType::kI32 : DType::kF32, size, values);
}

}  // namespace berth
