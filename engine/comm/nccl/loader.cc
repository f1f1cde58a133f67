#include "engine/comm/nccl.h"
#include "engine/comm/nccl/module.h"
#include "kernels/cuda/module.h"

namespace berth {

std::unique_ptr<Communicator> connect_nccl(Backend& backend, int rank, int size,
                                           Rendezvous& rendezvous) {
  const auto* module = static_cast<const NcclModule*>(load_module("berth_nccl"));
  return module->connect(backend, rank, size, rendezvous, kCollectiveTimeout);
}

}  // namespace berth
