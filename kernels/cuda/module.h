#ifndef BERTH_KERNELS_CUDA_MODULE_H_
#define BERTH_KERNELS_CUDA_MODULE_H_

// Whatever links NVIDIA's libraries is a module: a shared object that lies beside the executable
// and exports one table of functions. C++ objects and exceptions cross the boundary, so a module
// belongs to the build that made it.

#include <memory>
#include <string>

#include "kernels/backend.h"
#include "kernels/cuda/loader.h"

namespace berth {

// Loads lib<name>.so for good, and returns its table, the symbol <name>_module. Throws kSystem,
// saying what is missing.
const void* load_module(const std::string& name);

// The table of libberth_cuda.so. See kernels/cuda/loader.h.
struct CudaModule {
  CudaCards (*find_cards)();
  std::unique_ptr<Backend> (*open_backend)(int index);
};

}  // namespace berth

#endif  // BERTH_KERNELS_CUDA_MODULE_H_
