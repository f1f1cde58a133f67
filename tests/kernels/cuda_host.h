#pragma once

#include <memory>

#include "engine/comm/communicator.h"
#include "kernels/backend.h"

namespace berth {

// The real CUDA back end, kernels and host code, compiled for the CPU over the stand-ins in
// tests/kernels/shim. It reports a GPU of that compute capability with 4 GiB. As on a GPU, work
// may not have been done until a download, so its memory is not to be read directly. It is slow:
// keep models tiny.
std::unique_ptr<Backend> open_cuda_host_backend(int compute_capability = 80, FastPaths paths = {});

// The real NCCL communicator over a stand-in, among such back ends on threads of this process.
std::unique_ptr<Communicator> connect_stand_in_nccl(
    Backend& backend, int rank, int size, Rendezvous& rendezvous,
    std::chrono::milliseconds timeout = kCollectiveTimeout);

}  // namespace berth
