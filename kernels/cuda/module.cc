#include "kernels/cuda/module.h"

#include <cublasLt.h>
#include <cuda_runtime.h>

#include "kernels/cuda/backend.h"

namespace berth::cuda {
namespace {

CudaLibraries linked_libraries() {
  return {.runtime = CUDART_VERSION,
          .cublas_lt = {.version = static_cast<int>(cublasLtGetVersion()),
                        .least_version = CUBLAS_VER_MAJOR * 10000 + CUBLAS_VER_MINOR * 100},
          .machine_code = {BERTH_MACHINE_CODE}};
}

}  // namespace
}  // namespace berth::cuda

extern "C" [[gnu::visibility("default")]] const berth::CudaModule berth_cuda_module = {
    .find_gpus = berth::cuda::find_gpus,
    .measure_memory = berth::cuda::measure_memory,
    .open_backend = berth::cuda::open_backend,
    .libraries = berth::cuda::linked_libraries,
};
