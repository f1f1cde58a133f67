#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "common/units.h"
#include "engine/comm/communicator.h"
#include "kernels/backend.h"

namespace berth {

struct NcclOptions {
  int rank = 0;
  int size = 0;
  // Tells apart machines that have the same host name.
  std::string host;
  // Whether the whole group leaves all heavy traffic to its subgroups. It then takes few of NCCL's
  // channels, each of which costs memory outside the arena.
  bool light_traffic = false;
  // No wait for the other ranks lasts longer.
  std::chrono::milliseconds timeout = kCollectiveTimeout;
  // The largest tensor of the warm-up, well into the range where NCCL treats all sizes alike.
  int64_t warm_up_bytes = 128 * kMiB;
};

// Joins GPU ranks. This and split() return once NCCL has made its connections and taken its
// buffers, so call them before allocating the arena. `backend` is a CUDA one and must outlive the
// result.
std::unique_ptr<Communicator> connect_nccl(Backend& backend, const NcclOptions& options,
                                           Rendezvous& rendezvous);

}  // namespace berth
