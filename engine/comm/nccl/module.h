#ifndef BERTH_ENGINE_COMM_NCCL_MODULE_H_
#define BERTH_ENGINE_COMM_NCCL_MODULE_H_

#include <chrono>
#include <memory>

#include "engine/comm/communicator.h"
#include "kernels/backend.h"

namespace berth {

// The table of libberth_nccl.so. It is apart from the CUDA module so that one card needs no NCCL.
struct NcclModule {
  // As connect_nccl. No wait for the other ranks lasts longer than `timeout`.
  std::unique_ptr<Communicator> (*connect)(Backend& backend, int rank, int size,
                                           Rendezvous& rendezvous,
                                           std::chrono::milliseconds timeout);
};

}  // namespace berth

extern "C" [[gnu::visibility("default")]] const berth::NcclModule berth_nccl_module;

#endif  // BERTH_ENGINE_COMM_NCCL_MODULE_H_
