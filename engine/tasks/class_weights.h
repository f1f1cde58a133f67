#pragma once

// How much each class counts in the training loss.

#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/tasks/objective.h"

namespace berth {

// Checks the form of class_weights and threshold, and gives each of the first's items its own
// place.
void resolve_class_keys(v1::JobSpec& job);

// Throws kBadInput unless the job's class_weights suit its classes, and notes them.
void settle_class_weights(v1::PreparedJob& job);

// For a task with classes, whose loss may weigh them.
class WeightedObjective : public LogitsObjective {
 public:
  explicit WeightedObjective(const v1::PreparedJob& job);

  // Weights move the scores by as much as their logarithms, and the check's loss has none.
  double loss_limit(const TokenFile& rows, int64_t classes) const final;

 protected:
  double weight_of(int32_t id) const { return weights_.empty() ? 1 : weights_[id]; }
  // Absent if all are alike.
  Tensor upload_weights(Device& device) const;
  Op cross_entropy_op(Device& device, const Operands& with, Tensor classes) const;

 private:
  std::vector<float> weights_;
  float smoothing_;
};

}  // namespace berth
