#pragma once

// A build has its modules for NVIDIA's libraries beside the executable. The wheel has a set for
// each major version of CUDA, in the folders cuda13 and cuda12.

#include <string>

namespace berth {

// As load_module, from a set that the driver, if any, serves and whose cuBLASLt is there. Of two,
// that is the newer, unless the machine has a card that only the older drives.
const void* load_cuda_module(const std::string& name, const std::string& needs);

}  // namespace berth
