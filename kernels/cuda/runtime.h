#ifndef BERTH_KERNELS_CUDA_RUNTIME_H_
#define BERTH_KERNELS_CUDA_RUNTIME_H_

// The CUDA runtime, with exceptions for its errors and owners for its handles.

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <type_traits>

namespace berth::cuda {

// Throws kSystem unless `status` is success. `doing` completes "CUDA failed while ...".
void check(cudaError_t status, const char* doing);

template <auto kDestroy>
struct Destroyer {
  template <typename Handle>
  void operator()(Handle handle) const {
    kDestroy(handle);
  }
};

template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

using DeviceMemory = Owned<void*, cudaFree>;

}  // namespace berth::cuda

#endif  // BERTH_KERNELS_CUDA_RUNTIME_H_
