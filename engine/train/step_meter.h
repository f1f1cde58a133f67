#pragma once

#include <cstdint>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"
#include "berth/v1/progress.pb.h"

namespace berth {

// Keeps the sums from which a job's speed is read.
class StepMeter {
 public:
  // What a step's report does not say of it.
  struct Details {
    int64_t examples = 0;
    double input_seconds = 0;
    double communication_seconds = 0;
  };

  StepMeter(const v1::PreparedJob& job, const v1::Plan& plan);

  // Counts a step whose report has its tokens and seconds, and completes that report.
  void count(const Details& details, v1::StepProgress& report);

 private:
  double flops_per_token_;
  double peak_flops_ = 0;
  v1::StepTotals totals_;
};

}  // namespace berth
