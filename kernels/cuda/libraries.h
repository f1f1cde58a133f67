#pragma once

// Which of NVIDIA's libraries the modules find on this machine.

#include <string>
#include <string_view>
#include <vector>

namespace berth {

struct CudaLibrary {
  int version = 0;        // 91801 for 9.18.1.
  int least_version = 0;  // That berth is meant for.
  std::string path;
  std::string why_absent;  // Empty if it was loaded.
};

struct CudaLibraries {
  int runtime = 0;        // The version that is linked into the module: 12090 for 12.9.
  CudaLibrary cublas_lt;  // Absent whenever the CUDA module cannot be loaded.
  CudaLibrary cudnn;
  std::vector<int> machine_code;  // The compute capabilities that the kernels were assembled for.
};

// Loads the modules, but needs no driver and makes no context. Does not throw.
CudaLibraries find_cuda_libraries();

// The file of a shared library that this process has loaded, given the start of its name. Empty if
// there is none.
std::string path_of_loaded(std::string_view name);

}  // namespace berth
