#pragma once

#include <string>

#include "coordinator/cluster.h"

namespace berth {

// Lowers the limits of the free devices that draw on each of the worker's pools, until their arenas
// and reserves fit it together. Idle devices count too, as the next plan may choose them. A pool
// that is a host's lowers what its GPUs' ranks may pin instead.
void lower_limits(Cluster& cluster, const std::string& worker_id, const v1::Shortage& shortage);

}  // namespace berth
