#include "kernels/cuda/modules.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <limits>

#include "common/error.h"
#include "common/module.h"
#include "kernels/cuda/driver_call.h"
#include "kernels/cuda/toolkit.h"

namespace berth {
namespace {

// Any, where there is no driver to say.
int newest_cuda_of_driver() {
  void* driver = ::dlopen("libcuda.so.1", RTLD_LAZY);
  int version = 0;
  if (driver != nullptr) call_driver(driver, "cuDriverGetVersion", &version);
  return version > 0 ? version / 1000 : std::numeric_limits<int>::max();
}

// A driver for CUDA 13 still serves such cards. NVML tells of them without starting CUDA.
bool has_card_that_cuda_13_dropped() {
  void* nvml = start_driver_library("libnvidia-ml.so.1", "nvmlInit_v2");
  unsigned count = 0;
  if (nvml != nullptr) call_driver(nvml, "nvmlDeviceGetCount_v2", &count);
  for (unsigned index = 0; index < count; ++index) {
    void* gpu = nullptr;
    int major = 0, minor = 0;
    if (call_driver(nvml, "nvmlDeviceGetHandleByIndex_v2", index, &gpu) == 0 &&
        call_driver(nvml, "nvmlDeviceGetCudaComputeCapability", gpu, &major, &minor) == 0 &&
        10 * major + minor < cuda::oldest_capability(13000)) {
      return true;
    }
  }
  return false;
}

std::filesystem::path cuda_modules_folder() {
  const auto set_for = [](int major) { return modules_folder() / fmt::format("cuda{}", major); };
  const bool older_first = std::filesystem::exists(set_for(12)) && has_card_that_cuda_13_dropped();
  std::string why_not;
  for (const int major : older_first ? std::array{12, 13} : std::array{13, 12}) {
    std::filesystem::path folder = set_for(major);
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
