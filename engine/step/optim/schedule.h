#pragma once

#include <cstdint>

#include "berth/v1/job.pb.h"

namespace berth {

// The learning rate of `step`, which counts from 1, by transformers' schedules. As there, the first
// step of a warm-up has a rate of zero.
double learning_rate_at(const v1::JobSpec& job, int64_t step, int64_t total_steps);

}  // namespace berth
