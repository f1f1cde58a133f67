#pragma once

// What the module provides. The rest of berth reaches it through kernels/cuda/loader.h.

#include <memory>

#include "kernels/backend.h"
#include "kernels/cuda/loader.h"

namespace berth::cuda {

// Throws kSystem if the driver cannot be used.
FoundGpus find_gpus();

GpuMemory measure_memory(int index);

std::unique_ptr<Backend> open_backend(int index, FastPaths paths = {});

}  // namespace berth::cuda
