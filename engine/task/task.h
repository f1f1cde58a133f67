#ifndef BERTH_ENGINE_TASK_TASK_H_
#define BERTH_ENGINE_TASK_TASK_H_

#include <memory>
#include <span>

#include "berth/v1/job.pb.h"
#include "berth/v1/progress.pb.h"
#include "common/files.h"
#include "engine/batch/micro_batch.h"
#include "kernels/ops.h"

namespace berth {

// Reduces a task's metrics as predictions stream past, in memory that does not follow their number.
class Scorer {
 public:
  virtual ~Scorer() = default;

  virtual void add(std::span<const float> logits, const Example& example) = 0;
  // Call once, after at least one row. Sets all but the step.
  virtual v1::Evaluation finish() = 0;
};

// What is asked of the model's logits.
class Task {
 public:
  virtual ~Task() = default;

  // The op that adds `scale` times the rows' losses to `loss`, and sets their gradient.
  virtual Op loss(const PackedBatch& batch, Tensor logits, float scale, Tensor loss,
                  Tensor d_logits) const = 0;

  // A scorer may keep a file of its own under `scratch_dir`.
  virtual std::unique_ptr<Scorer> make_scorer(const fs::path& scratch_dir) const = 0;
};

std::unique_ptr<Task> make_task(const v1::PreparedJob& job);

}  // namespace berth

#endif  // BERTH_ENGINE_TASK_TASK_H_
