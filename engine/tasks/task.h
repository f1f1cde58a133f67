#ifndef BERTH_ENGINE_TASKS_TASK_H_
#define BERTH_ENGINE_TASKS_TASK_H_

#include <deque>
#include <memory>
#include <vector>

#include "berth/v1/job.pb.h"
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

// What the model makes of one row:
//   classification, regression, multi-label  the logits
//   token-classification                     each token's logits, one token after another
//   masked-lm, causal-lm                     the sum of its tokens' losses, and their number
//   embedding                                each text's embedding; then any softmax loss's logits
using Readout = std::vector<float>;

// One rank's part in finding a batch's gradient.
struct Lesson {
  const Model& model;
  const Batch& batch;
  Communicator& replicas;
  Tensor loss;         // f32 [1, 1], zero at first. The batch's loss is the sum of the replicas'.
  float loss_scale;    // The loss is multiplied by this, and with it the gradients.
  GradientsDone done;  // For the last backward pass alone.

  // What each of that many terms is multiplied by, in a loss that is their mean.
  float weight_of_one(int64_t terms) const { return loss_scale / static_cast<float>(terms); }
};

// What is asked of a model. Losses are normalised over the global batch, so that the sum of the
// gradients over micro-batches and replicas is the same however the batch is cut.
class Task {
 public:
  virtual ~Task() = default;

  // Sets the inputs and targets that are made afresh for each batch, in batch.all.
  virtual void prepare(Batch& /*batch*/) const {}
  // Annotations that would be valid for a prepared row of that many tokens, for a rehearsal. Where
  // tokens have targets every one has, so that all of the head runs.
  virtual std::vector<int32_t> made_up_annotations(int32_t /*tokens*/) const { return {}; }

  virtual void add_gradients(const Lesson& lesson) const = 0;
  // One for each row, and none from a dry device.
  virtual std::vector<Readout> read_out(const Model& model, const MicroBatch& batch) const = 0;
};

// The job must outlive the task.
std::unique_ptr<Task> make_task(const v1::PreparedJob& job);

// For tasks whose loss is a sum over rows. Takes each of the replica's micro-batches forward, has
// `head` set the gradient of the transformer's output, and takes that back.
using HeadGradient = std::function<void(const Forward&, const MicroBatch&, Tensor d_output)>;
void train_each_micro_batch(const Lesson& lesson, const HeadGradient& head);

// How many tokens of the row, or of the whole batch, have a target.
int64_t count_targets(const BatchRow& row);
int64_t count_targets(const Batch& batch);

// A contiguous fp32 tensor's values, or none from a dry device.
std::vector<float> download_floats(Device& device, Tensor tensor);

// One value of each row, as a row on the device. `size` is the number of rows.
Tensor upload_classes(Device& device, int64_t size, std::span<const BatchRow> rows);
Tensor upload_scores(Device& device, int64_t size, std::span<const BatchRow> rows);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_TASK_H_
