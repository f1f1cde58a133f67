#include "kernels/cuda/libraries.h"

#include <link.h>

#include <filesystem>
#include <vector>

#include "common/error.h"
#include "kernels/cuda/cudnn/module.h"
#include "kernels/cuda/module.h"
#include "kernels/cuda/modules.h"

namespace berth {

CudaLibraries find_cuda_libraries() {
  CudaLibraries found;
  try {
    found = static_cast<const CudaModule*>(load_cuda_module("berth_cuda", "CUDA"))->libraries();
    found.cublas_lt.path = path_of_loaded("libcublasLt.so");
  } catch (const Error& error) {
    found.cublas_lt.why_absent = found.cudnn.why_absent = error.what();
    return found;
  }
  try {
    found.cudnn.version = static_cast<int>(load_cudnn().version());
    found.cudnn.path = path_of_loaded("libcudnn.so");
  } catch (const Error& error) {
    found.cudnn.why_absent = error.what();
  }
  return found;
}

std::string path_of_loaded(std::string_view name) {
  using Paths = std::vector<std::filesystem::path>;
  Paths loaded;
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* list) {
        static_cast<Paths*>(list)->emplace_back(object->dlpi_name);
        return 0;
      },
      &loaded);
  for (const std::filesystem::path& path : loaded) {
    if (path.filename().string().starts_with(name)) return path;
  }
  return "";
}

}  // namespace berth
