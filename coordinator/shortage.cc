#include "coordinator/shortage.h"

#include <algorithm>

namespace berth {
namespace {

// Free memory wavers, so one part in this many is left alone, or the next launch would fail too.
constexpr int64_t kWaveringShare = 20;

// Small limits stand, and the others divide what is left.
void share_pool(std::vector<ClusterDevice*> devices, int64_t bytes) {
  bytes = std::max<int64_t>(bytes - bytes / kWaveringShare, 0);
  for (const ClusterDevice* entry : devices) {
    bytes = std::max<int64_t>(bytes - entry->device().reserve_bytes(), 0);
  }
  std::stable_sort(devices.begin(), devices.end(),
                   [](const auto* a, const auto* b) { return a->room_now() < b->room_now(); });
  int64_t unserved = std::ssize(devices);
  for (ClusterDevice* entry : devices) {
    const int64_t share = bytes / unserved--;
    if (share < entry->room_now()) entry->lowered_room = share;
    bytes -= entry->room_now();
  }
}

}  // namespace

void lower_limits(Cluster& cluster, const std::string& worker_id, const v1::Shortage& shortage) {
  std::string node;
  for (const ClusterDevice& entry : cluster.devices) {
    if (entry.worker().id() == worker_id) node = entry.device().node();
  }
  for (const v1::MemoryPool& pool : shortage.pools()) {
    std::vector<ClusterDevice*> sharers;
    for (ClusterDevice& entry : cluster.devices) {
      const bool reaches = entry.worker().id() == worker_id ||
                           (pool.whole_node() && !node.empty() && entry.device().node() == node);
      if (reaches && entry.state != DeviceState::kBusy && entry.device().name() == pool.device())
        sharers.push_back(&entry);
    }
    share_pool(std::move(sharers), pool.free_bytes());
  }
}

}  // namespace berth
