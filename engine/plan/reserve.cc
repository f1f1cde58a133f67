#include "engine/plan/reserve.h"

#include <algorithm>

#include "common/units.h"
#include "engine/comm/grid.h"
#include "kernels/cuda/reserve.h"

namespace berth {
namespace {

// Estimates. A communicator with all its channels has been reported to take up to 688 MB of an A100
// on NVLink. Each connection of a channel takes 12 MiB, and a channel has eight at most.
constexpr int64_t kCommunicatorBytes = kGiB;
constexpr int64_t kTwoChannelCommunicatorBytes = 256 * kMiB;

int64_t nccl_bytes_on(const v1::Device& device, const Layout& layout) {
  return device.kind() == "cuda" ? nccl_reserve_bytes(layout) : 0;
}

}  // namespace

int64_t cpu_reserve_bytes(int threads) { return (96 + 16 * int64_t{threads}) * kMiB; }

int64_t cuda_reserve_bytes(int64_t warm_bytes) {
  constexpr int64_t kDrift = 64 * kMiB;  // From one process to the next.
  return std::max(kGiB, warm_bytes + kDrift + cuda::kSpareBytes);
}

int64_t nccl_reserve_bytes(const Layout& layout) {
  if (layout.ranks() == 1) return 0;
  if (!has_subgroups(layout.ranks(), layout.tensor_parallel)) return kCommunicatorBytes;
  return 2 * kCommunicatorBytes + kTwoChannelCommunicatorBytes;
}

int64_t most_nccl_reserve_bytes() {
  return nccl_reserve_bytes({.data_parallel = 2, .tensor_parallel = 2});
}

v1::Device device_in(const Layout& layout, v1::Device device) {
  const int64_t nccl = nccl_bytes_on(device, layout);
  device.set_limit_bytes(limit_in(layout, device));
  device.set_reserve_bytes(device.reserve_bytes() + nccl);
  device.set_slack_bytes(std::max<int64_t>(0, device.slack_bytes() - nccl));
  return device;
}

int64_t limit_in(const Layout& layout, const v1::Device& device) {
  const int64_t beyond_slack = nccl_bytes_on(device, layout) - device.slack_bytes();
  return device.limit_bytes() - std::clamp<int64_t>(beyond_slack, 0, device.limit_bytes());
}

}  // namespace berth
