#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "coordinator/scheduler.h"
#include "tests/service/fakes.h"

// Clusters and queues made by hand, for the scheduler.

namespace berth {

// Returns the device's index in the cluster.
inline size_t add_device(Cluster& cluster, const std::string& worker, const v1::Device& device,
                         const std::string& pool = "") {
  const int index = std::ranges::count_if(
      cluster.devices, [&](const ClusterDevice& other) { return other.worker().id() == worker; });
  auto registration = std::make_shared<v1::RegisterWorkerRequest>();
  v1::Worker& owner = *registration->mutable_worker();
  owner.set_id(worker);
  owner.set_pool(pool);
  while (owner.devices_size() <= index) *owner.add_devices() = device;
  cluster.devices.push_back({.registration = registration, .index = index});
  return cluster.devices.size() - 1;
}

inline void add_job(Cluster& cluster, const std::vector<size_t>& devices, int priority = 0) {
  for (const size_t device : devices) {
    cluster.devices[device].state = DeviceState::kBusy;
    cluster.devices[device].holder = std::ssize(cluster.running);
  }
  cluster.running.push_back({.priority = priority});
}

inline std::string slot_name(const v1::Slot& slot) {
  return slot.worker_id() + std::to_string(slot.device());
}
inline std::string slot_name(const ClusterDevice& entry) {
  return entry.worker().id() + std::to_string(entry.index);
}

// Every job is `like` that one, apart from its spec.
inline Decisions decide(const Cluster& cluster, const std::vector<v1::JobSpec>& specs,
                        const QueuedJob& like = {}, const Planner& planner = fake_plan) {
  std::vector<v1::PreparedJob> jobs(specs.size());
  std::vector<QueuedJob> queue(specs.size(), like);
  for (size_t i = 0; i < specs.size(); ++i) {
    *jobs[i].mutable_job() = specs[i];
    queue[i].job = &jobs[i];
  }
  return schedule(cluster, queue, planner);
}

}  // namespace berth
