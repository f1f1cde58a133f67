#ifndef BERTH_ENGINE_TRAINER_H_
#define BERTH_ENGINE_TRAINER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/batch/micro_batch.h"
#include "engine/batch/split.h"
#include "engine/comm/communicator.h"
#include "engine/model/model.h"
#include "engine/optim/adamw.h"
#include "engine/task/task.h"
#include "kernels/device.h"

namespace berth {

// The type that a plan's `precision` computes in.
DType dtype_of_precision(const std::string& precision);

// All that a job does on one rank's device. The planner runs this same class on a dry device.
class Trainer {
 public:
  struct StepResult {
    double loss = 0;
    double grad_norm = 0;
  };

  // Takes the state that lasts the whole job from the arena, and sets it all to zero. The
  // arguments must outlive the trainer, and `config` is config_for_job(job).
  Trainer(const v1::PreparedJob& job, const ModelConfig& config, DType low, Device& device,
          Communicator& ranks);

  const Model& model() const { return model_; }
  const Task& task() const { return *task_; }
  const AdamWOptimizer& optimizer() const { return optimizer_; }

  // One optimizer step, in which this rank's part of a global batch of `batch_rows` is `mine`,
  // perhaps nothing. Every rank gets the same result.
  StepResult train_step(std::span<const MicroBatch> mine, int64_t batch_rows, int64_t step,
                        double learning_rate);

  // The logits of a global batch of `batch_rows`, of which `mine` are those from `first_row` on.
  // Every rank gets them all.
  std::vector<float> predict(std::span<const MicroBatch> mine, int64_t first_row,
                             int64_t batch_rows);

  // Trains and evaluates on made-up micro-batches of the worst shapes that the budget allows on
  // the job's data, then sets all state to zero again. No real step can reach a higher peak.
  void rehearse(const Budget& budget);

 private:
  void clear();

  const v1::PreparedJob& job_;
  Device& device_;
  Communicator& ranks_;
  std::unique_ptr<Task> task_;
  Model model_;
  AdamWOptimizer optimizer_;
};

}  // namespace berth

#endif  // BERTH_ENGINE_TRAINER_H_
