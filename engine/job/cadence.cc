#include "engine/job/cadence.h"

#include <algorithm>
#include <cmath>

#include "common/units.h"
#include "engine/job/keys.h"

namespace berth {

int64_t steps_of_job(const v1::JobSpec& job, int64_t train_rows) {
  if (job.has_max_steps()) return job.max_steps();
  return std::llround(std::ceil(job.num_train_epochs() * ceil_div(train_rows, job.batch_size())));
}

int64_t cadence_in_steps(double cadence, int64_t total_steps) {
  const auto total = static_cast<double>(total_steps);
  const double steps = cadence < 1 ? std::ceil(cadence * total) : std::min(cadence, total);
  return steps > 0 ? static_cast<int64_t>(steps) : total_steps;
}

SavePolicy save_policy(const v1::JobSpec& job, int64_t total_steps) {
  v1::JobSpec keys = default_job();
  keys.MergeFrom(job);
  return {.every_steps = cadence_in_steps(keys.save_steps(), total_steps),
          .every_minutes = keys.save_minutes(),
          .keep = keys.save_total_limit(),
          .is_required = keys.require_checkpoints()};
}

}  // namespace berth
