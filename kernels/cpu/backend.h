#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/backend.h"

namespace berth {

// The instruction sets that both this build and this CPU have, best first: "AVX2", "SSE4", ...
std::vector<std::string> cpu_instruction_sets();

// A back end that computes in fp32 on `threads` threads. Our own kernels use `instruction_set`, by
// default the best; the GEMM library makes its own choice.
std::unique_ptr<Backend> open_cpu_backend(int threads, const std::string& instruction_set = "");

}  // namespace berth
