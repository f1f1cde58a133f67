#pragma once

// A build has its modules for NVIDIA's libraries beside the executable. The wheel has a set for
// each major version of CUDA, in the folders cuda13 and cuda12.

#include <string>

namespace berth {

// As load_module, from the newest set that the driver, if any, serves and whose cuBLASLt is there.
const void* load_cuda_module(const std::string& name, const std::string& needs);

}  // namespace berth
