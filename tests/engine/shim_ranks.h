#pragma once

#include <memory>

#include "engine/train/rank.h"
#include "tests/kernels/cuda_host.h"

namespace berth {

// All the ranks of the task's plan, for a back end on the host shim.
inline std::unique_ptr<Communicator> connect_shim_ranks(const RankTask& task, Backend& backend,
                                                        Rendezvous& rendezvous) {
  const int size = task.plan.devices_size();
  if (size == 1) return std::make_unique<SingleRank>();
  return connect_stand_in_nccl(backend, task.rank, size, rendezvous);
}

}  // namespace berth
