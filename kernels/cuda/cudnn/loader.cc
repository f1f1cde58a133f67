#include <dlfcn.h>

#include <filesystem>

#include "common/error.h"
#include "kernels/cuda/cudnn/module.h"
#include "kernels/cuda/libraries.h"
#include "kernels/cuda/modules.h"
#include "kernels/cuda/switches.h"

namespace berth {
namespace {

// libcudnn only forwards its calls to this, and aborts the process if it cannot load it.
void load_cudnn_graph() {
  const std::filesystem::path path =
      std::filesystem::path(path_of_loaded("libcudnn.so")).replace_filename("libcudnn_graph.so.9");
  if (::dlopen(path.c_str(), RTLD_LAZY) == nullptr) {
    fail(ErrorKind::kSystem, "cuDNN is not installed whole ({})", ::dlerror());
  }
}

}  // namespace

const CudnnModule& load_cudnn() {
  // The first to support sequences of no length, which is what a plan's spare slots are.
  constexpr int64_t kOldest = 92500;
  // Looking at a GPU also starts cuDNN, and does so outside the self-check's child process.
  if (!paths_left_on_by_user().cudnn_attention) {
    fail(ErrorKind::kSystem, "BERTH_PATHS_OFF switches cuDNN off");
  }
  const auto& module =
      *static_cast<const CudnnModule*>(load_cuda_module("berth_cudnn", "cuDNN 9 with NVRTC"));
  load_cudnn_graph();
  if (const int64_t version = module.version(); version < kOldest) {
    fail(ErrorKind::kSystem, "cuDNN {}.{}.{} is too old: berth can use 9.25 or later",
         version / 10000, version / 100 % 100, version % 100);
  }
  return module;
}

}  // namespace berth
