#include "kernels/cuda/modules.h"

#include <dlfcn.h>

#include <filesystem>
#include <limits>

#include "common/error.h"
#include "common/module.h"

namespace berth {
namespace {

// Any, where there is no driver to say.
int newest_cuda_of_driver() {
  void* driver = ::dlopen("libcuda.so.1", RTLD_LAZY);
  void* ask = driver == nullptr ? nullptr : ::dlsym(driver, "cuDriverGetVersion");
  int version = 0;
  if (ask != nullptr) reinterpret_cast<int (*)(int*)>(ask)(&version);
  return version > 0 ? version / 1000 : std::numeric_limits<int>::max();
}

std::filesystem::path cuda_modules_folder() {
  std::string why_not;
  for (const int major : {13, 12}) {
    std::filesystem::path folder = modules_folder() / fmt::format("cuda{}", major);
    if (!std::filesystem::exists(folder)) continue;
    if (const int served = newest_cuda_of_driver(); served < major) {
      why_not += fmt::format("; the driver is for CUDA {}, and not {}", served, major);
    } else if (::dlopen((folder / "libberth_cuda.so").c_str(), RTLD_NOW) == nullptr) {
      why_not += fmt::format("; for CUDA {0}, run `pip install 'berth-train[cuda{0}]'` ({1})",
                             major, ::dlerror());
    } else {
      return folder;
    }
  }
  if (why_not.empty()) return modules_folder();
  fail(ErrorKind::kSystem, "NVIDIA's libraries cannot be used{}", why_not);
}

}  // namespace

const void* load_cuda_module(const std::string& name, const std::string& needs) {
  return load_module(name, needs, cuda_modules_folder());
}

}  // namespace berth
