#include "kernels/cuda/loader.h"

#include <dlfcn.h>

#include "common/error.h"
#include "kernels/cuda/module.h"
#include "kernels/cuda/modules.h"

namespace berth {

const CudaModule& cuda_module() {
  // Asking for the driver first spares a machine without one from mapping 500 MiB of cuBLASLt.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    const std::string_view why = dlerror();
    const bool is_absent = why.starts_with("libcuda.so.1: cannot open shared object file");
    fail(ErrorKind::kSystem, "no NVIDIA driver was found{}",
         is_absent ? "" : fmt::format(" ({})", why));
  }
  return *static_cast<const CudaModule*>(load_cuda_module("berth_cuda", "CUDA"));
}

FoundGpus find_cuda_gpus() {
  try {
    return cuda_module().find_gpus();
  } catch (const std::exception& error) {
    return {.why_none = error.what()};
  }
}

GpuMemory measure_cuda_memory(int index) { return cuda_module().measure_memory(index); }

std::unique_ptr<Backend> open_cuda_backend(int index, FastPaths paths) {
  return cuda_module().open_backend(index, paths);
}

}  // namespace berth
