#include "kernels/cuda/loader.h"

#include <dlfcn.h>

#include <filesystem>

#include "common/error.h"
#include "kernels/cuda/module.h"

namespace berth {
namespace {

const CudaModule& cuda_module() {
  // Asking for the driver first spares a machine without one from mapping 500 MiB of cuBLASLt.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    fail(ErrorKind::kSystem, "no NVIDIA driver was found ({})", dlerror());
  }
  return *static_cast<const CudaModule*>(load_module("berth_cuda"));
}

}  // namespace

const void* load_module(const std::string& name) {
  const std::filesystem::path path =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("lib" + name + ".so");
  if (!std::filesystem::exists(path)) {
    fail(ErrorKind::kSystem, "{} is missing: build berth where CUDA 13 and NCCL are installed",
         path.string());
  }
  void* module = dlopen(path.c_str(), RTLD_NOW);
  if (module == nullptr) {
    fail(ErrorKind::kSystem, "cannot load {} ({}): put NVIDIA's libraries on LD_LIBRARY_PATH",
         path.string(), dlerror());
  }
  const void* table = dlsym(module, (name + "_module").c_str());
  if (table == nullptr) fail(ErrorKind::kSystem, "{} is not a module of berth's", path.string());
  return table;
}

CudaCards find_cuda_cards() {
  try {
    return cuda_module().find_cards();
  } catch (const std::exception& error) {
    return {.why_none = error.what()};
  }
}

std::unique_ptr<Backend> open_cuda_backend(int index) { return cuda_module().open_backend(index); }

}  // namespace berth
