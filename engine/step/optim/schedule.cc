#include "engine/step/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/error.h"

namespace berth {
namespace {

// warmup_steps wins over warmup_ratio, and below 1 is itself a ratio.
double warmup_length(const v1::JobSpec& job, double total_steps) {
  if (job.warmup_steps() >= 1) return std::floor(job.warmup_steps());
  return std::ceil(total_steps *
                   (job.warmup_steps() > 0 ? job.warmup_steps() : job.warmup_ratio()));
}

}  // namespace

double learning_rate_at(const v1::JobSpec& job, int64_t step, int64_t total_steps) {
  const std::string& type = job.lr_scheduler_type();
  const double peak = job.learning_rate();
  const auto done = static_cast<double>(step - 1);
  const auto total = static_cast<double>(total_steps);
  const double warmup = warmup_length(job, total);

  if (type == "constant") return peak;
  if (done < warmup) return peak * (done / warmup);

  const double progress = (done - warmup) / std::max(1.0, total - warmup);
  if (type == "constant_with_warmup") return peak;
  if (type == "linear") return peak * ((total - done) / std::max(1.0, total - warmup));
  if (type == "cosine" || type == "cosine_with_restarts") {
    const double of_cycle = std::fmod(std::max(1, job.num_cycles()) * progress, 1.0);
    return peak * 0.5 * (1 + std::cos(std::numbers::pi * of_cycle));
  }
  if (type == "polynomial") {
    const double last = std::min(peak, 1e-7);
    return (peak - last) * (1 - progress) + last;
  }
  if (type == "inverse_sqrt") {
    const double timescale = warmup > 0 ? warmup : 10000;
    return peak / std::sqrt((done + timescale - warmup) / timescale);
  }
  fail(ErrorKind::kInternal, "there is no schedule called {}", type);
}

}  // namespace berth
