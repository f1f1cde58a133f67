#include "kernels/cuda/runtime.h"

#include "common/error.h"

namespace berth::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  fail(ErrorKind::kSystem, "CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

}  // namespace berth::cuda
