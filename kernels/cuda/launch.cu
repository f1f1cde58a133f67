#include "kernels/cuda/launch.cuh"

namespace berth::cuda {

std::vector<const void*>& kernel_list() {
  static std::vector<const void*> kernels;
  return kernels;
}

void load_kernels() {
  for (const void* kernel : kernel_list()) {
    cudaFuncAttributes attributes = {};
    check(cudaFuncGetAttributes(&attributes, kernel), "loading berth's kernels");
  }
}

}  // namespace berth::cuda
