#pragma once

#include <nccl.h>

#include "engine/comm/nccl/module.h"

namespace berth {

// Sets NCCL's variables for this job's ranks, and returns the id under which they all connect.
// Call it before anything else of NCCL's, with the rank's GPU current.
ncclUniqueId meet_other_ranks(const NcclOptions& options, Rendezvous& rendezvous);

}  // namespace berth
