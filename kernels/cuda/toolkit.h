#pragma once

// Which GPUs a build can drive. `toolkit` is its CUDART_VERSION: 12090 for CUDA 12.9.

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

namespace berth::cuda {

// CUDA 13 dropped Pascal and Volta.
constexpr int oldest_capability(int toolkit) { return toolkit >= 13000 ? 75 : 60; }

// Whether a GPU runs some of that machine code, and so needs no PTX compiled for it.
inline bool runs_machine_code(int capability, std::span<const int> machine_code) {
  return std::ranges::any_of(machine_code, [&](int built) {
    return built / 10 == capability / 10 && built <= capability;
  });
}

// Why the GPU cannot be used and what would help, as a phrase. Empty if it can.
inline std::string why_unsupported(std::string_view gpu, int capability, int toolkit) {
  if (capability >= oldest_capability(toolkit)) return "";
  const std::string fact =
      fmt::format("{} has compute capability {}.{}", gpu, capability / 10, capability % 10);
  if (capability < oldest_capability(12000)) return fact + ", and berth needs 6.0 or more";
  return fact +
         ", which CUDA 13 dropped: install the wheel's extra [cuda12], or build berth with "
         "CUDA 12 (`cmake --preset cuda12`, see docs/gpu.md)";
}

}  // namespace berth::cuda
