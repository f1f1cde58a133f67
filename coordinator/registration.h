#pragma once

#include "berth/v1/worker.pb.h"

namespace berth {

inline constexpr int kMaxWorkerDevices = 256;

// Throws kWrongState for a worker of another version, which waits for the upgrade to end, and
// kBadInput for one that makes no sense.
void require_sound_registration(const v1::RegisterWorkerRequest& request);

}  // namespace berth
