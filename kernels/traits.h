#pragma once

#include <array>
#include <compare>
#include <string_view>

namespace berth {

// The optional ways in which a GPU may go faster. Each is taken only where the GPU, the precision
// and the op allow it, and each has a plainer way behind it that gives the same result within
// rounding. One that fails a GPU's self-check is switched off.
struct FastPaths {
  bool tensor_core_attention = true;
  bool warpgroup_attention = true;  // One way to do the former.
  bool cudnn_attention = true;
  bool graphs = true;

  auto operator<=>(const FastPaths&) const = default;
};

struct NamedFastPath {
  std::string_view name;  // Stored in plans, so never changed.
  bool FastPaths::* on;
};

inline constexpr std::array<NamedFastPath, 4> kFastPaths = {
    {{"tensor-core-attention", &FastPaths::tensor_core_attention},
     {"warpgroup-attention", &FastPaths::warpgroup_attention},
     {"cudnn-attention", &FastPaths::cudnn_attention},
     {"graphs", &FastPaths::graphs}}};

enum class DeviceKind { kCpu, kCuda };

// All that memory use may depend on besides shapes. It can describe a device that is not here.
struct DeviceTraits {
  DeviceKind kind = DeviceKind::kCpu;
  int threads = 1;             // CPU only.
  int compute_capability = 0;  // CUDA only: 90 for sm90.
  FastPaths paths;             // CUDA only.

  auto operator<=>(const DeviceTraits&) const = default;
};

}  // namespace berth
