#include "engine/comm/nccl.h"
#include "engine/comm/nccl/module.h"
#include "kernels/cuda/modules.h"

namespace berth {

std::unique_ptr<Communicator> connect_nccl(Backend& backend, const NcclOptions& options,
                                           Rendezvous& rendezvous) {
  const auto* module = static_cast<const NcclModule*>(load_cuda_module("berth_nccl", "NCCL"));
  return module->connect(backend, options, rendezvous);
}

}  // namespace berth
