#include "coordinator/scheduler.h"

#include <optional>

#include "common/error.h"

namespace berth {
namespace {

struct Placement {
  v1::Plan plan;
  std::vector<size_t> devices;  // For each rank, its index in the cluster. Empty in a refusal.
  bool planner_threw = false;
};

enum class Offer { kFreeDevices, kAllDevices };

// The first plan that fits. Failing that, a refusal with numbers is preferred to one without.
Placement place(const Cluster& cluster, const v1::PreparedJob& job, const Planner& planner,
                Offer offer) {
  std::optional<Placement> refused;
  for (const char* kind : {"cuda", "cpu"}) {
    std::vector<v1::Device> offered;
    std::vector<size_t> indices;
    for (size_t i = 0; i < cluster.devices.size(); ++i) {
      const ClusterDevice& candidate = cluster.devices[i];
      if (candidate.device.kind() == kind && (offer == Offer::kAllDevices || !candidate.busy)) {
        offered.push_back(candidate.device);
        indices.push_back(i);
      }
    }
    if (offered.empty()) continue;

    Placement placement;
    try {
      placement.plan = planner(job, offered);
    } catch (const Error& error) {
      placement.plan.set_refusal(error.what());
      placement.planner_threw = true;
    }
    if (placement.plan.fits()) {
      for (const v1::DevicePlan& rank : placement.plan.devices()) {
        placement.devices.push_back(indices.at(rank.position()));
      }
      return placement;
    }
    if (!refused || refused->planner_threw) refused = std::move(placement);
  }
  return refused.value_or(Placement{});
}

}  // namespace

std::vector<Decision> schedule(Cluster cluster, std::span<const v1::PreparedJob* const> queue,
                               const Planner& planner) {
  if (cluster.devices.empty()) return {queue.size(), Wait{"no worker is registered"}};

  std::vector<Decision> decisions;
  for (const v1::PreparedJob* job : queue) {
    if (Placement now = place(cluster, *job, planner, Offer::kFreeDevices); now.plan.fits()) {
      Start start{.plan = std::move(now.plan)};
      for (const size_t index : now.devices) {
        cluster.devices[index].busy = true;
        start.slots.push_back(cluster.devices[index].slot);
      }
      decisions.emplace_back(std::move(start));
      continue;
    }
    Placement ever = place(cluster, *job, planner, Offer::kAllDevices);
    if (ever.plan.fits()) {
      decisions.emplace_back(Wait{"the devices that it needs are busy with other jobs"});
      decisions.resize(queue.size(), Wait{"an earlier job is waiting for devices"});
      break;
    }
    if (cluster.settled) {
      decisions.emplace_back(Refuse{std::move(ever.plan)});
    } else {
      decisions.emplace_back(Wait{"it does not fit the workers that have registered so far"});
    }
  }
  return decisions;
}

v1::Plan plan_on_whole_cluster(const Cluster& cluster, const v1::PreparedJob& job,
                               const Planner& planner) {
  Placement placement = place(cluster, job, planner, Offer::kAllDevices);
  if (placement.planner_threw) bad_input("{}", placement.plan.refusal());
  return std::move(placement.plan);
}

}  // namespace berth
