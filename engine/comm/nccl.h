#ifndef BERTH_ENGINE_COMM_NCCL_H_
#define BERTH_ENGINE_COMM_NCCL_H_

#include <memory>

#include "engine/comm/communicator.h"
#include "kernels/backend.h"

namespace berth {

// Joins `size` GPU ranks, returning once NCCL has made its connections and taken its buffers, so
// call it before allocating the arena. `backend` is a CUDA one and must outlive the result.
std::unique_ptr<Communicator> connect_nccl(Backend& backend, int rank, int size,
                                           Rendezvous& rendezvous);

}  // namespace berth

#endif  // BERTH_ENGINE_COMM_NCCL_H_
