#include "coordinator/shortage.h"

#include <map>

#include "common/retries.h"

namespace berth {

void lower_limits(Cluster& cluster, const std::string& worker_id, const v1::Shortage& shortage) {
  std::string node;
  for (const ClusterDevice& entry : cluster.devices) {
    if (entry.worker().id() == worker_id) node = entry.device().node();
  }
  for (const v1::MemoryPool& pool : shortage.pools()) {
    std::map<ClusterDevice*, v1::Device> lowered;
    std::vector<v1::Device*> sharers;
    for (ClusterDevice& entry : cluster.devices) {
      const bool reaches = entry.worker().id() == worker_id ||
                           (pool.whole_node() && !node.empty() && entry.device().node() == node);
      if (reaches && entry.state != DeviceState::kBusy &&
          (shortage.disk() || entry.device().name() == pool.device())) {
        sharers.push_back(&(lowered[&entry] = entry.device_now()));
      }
    }
    share_pool(std::move(sharers), pool.free_bytes());
    for (const auto& [entry, device] : lowered) {
      const int64_t room = device.limit_bytes() + device.slack_bytes();
      if (room < entry->room_now()) entry->lowered_room = room;
    }
  }
}

}  // namespace berth
