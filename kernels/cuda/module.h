#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/cuda/libraries.h"
#include "kernels/cuda/loader.h"

namespace berth {

// The table of libberth_cuda.so. See common/module.h and kernels/cuda/loader.h.
struct CudaModule {
  FoundGpus (*find_gpus)();
  GpuMemory (*measure_memory)(int index);
  std::unique_ptr<Backend> (*open_backend)(int index, FastPaths paths);
  CudaLibraries (*libraries)();  // All but cuDNN, which has a module of its own.
};

// Throws kSystem, saying what is missing: the driver, the module or one of its libraries.
const CudaModule& cuda_module();

}  // namespace berth
