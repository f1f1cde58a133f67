#pragma once

#include "coordinator/cluster.h"

namespace berth {

// For how long a running job may show no progress: `stall_timeout`, and time for what a sound job
// does in silence, at a tenth of the throughput expected. That is a step, an evaluation, and moving
// its inputs, its state and its result. The sum doubles each time that it has proved too short.
Millis silence_allowed(const v1::JobRecord& record, Millis stall_timeout);

// Why an attempt is ended that has been silent for so long.
v1::Failure stall_of(const v1::JobRecord& record, Millis silence);

}  // namespace berth
