#pragma once

#include <cstdint>
#include <vector>

#include "berth/v1/job.pb.h"

namespace berth {

// Which rows of the training set each step takes. An epoch takes every row once, so its last
// batch may be short. Nothing is stored: any step's rows follow from the job and the step alone.
class RowOrder {
 public:
  RowOrder(const v1::JobSpec& job, int64_t rows);

  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  int64_t total_steps() const { return total_steps_; }

  // `step` counts from 1.
  std::vector<int64_t> rows_of_step(int64_t step) const;

 private:
  int64_t rows_;
  int64_t batch_size_;
  bool shuffle_;
  uint64_t key_;
  int64_t steps_per_epoch_;
  int64_t total_steps_;
};

}  // namespace berth
