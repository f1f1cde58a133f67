#ifndef BERTH_KERNELS_CUDA_BACKEND_H_
#define BERTH_KERNELS_CUDA_BACKEND_H_

// What the module provides. The rest of berth reaches it through kernels/cuda/loader.h.

#include <memory>

#include "kernels/backend.h"
#include "kernels/cuda/loader.h"

namespace berth::cuda {

// Throws kSystem if the driver cannot be used.
CudaCards find_cards();

CardMemory measure_memory(int index);

std::unique_ptr<Backend> open_backend(int index, FastPaths paths = {});

}  // namespace berth::cuda

#endif  // BERTH_KERNELS_CUDA_BACKEND_H_
