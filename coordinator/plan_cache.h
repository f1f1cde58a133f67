#pragma once

#include <map>
#include <mutex>
#include <string>
#include <variant>

#include "common/error.h"
#include "coordinator/cluster.h"

namespace berth {

// A digest of all that decides where a job can run and how. The jobs of a sweep over learning rates
// or seeds have one shape.
std::string shape_of(v1::PreparedJob job);

// Remembers what a planner answered or threw, since each round of scheduling asks much the same as
// the last. One answer serves all jobs of a shape, on any machines with the same devices. Whatever
// the planner throws comes out as an Error, so that it costs one job and not the whole round. Any
// thread may call it.
class PlanCache {
 public:
  explicit PlanCache(Planner planner) : planner_(std::move(planner)) {}

  // Valid for as long as the cache.
  Planner planner();
  // If there are many answers, forgets those not needed since the last time that there were.
  void trim();

 private:
  using Answer = std::variant<v1::Plan, Error>;

  Answer answer(const v1::PreparedJob& job, std::span<const v1::Device> devices,
                const v1::Plan* previous);

  const Planner planner_;
  std::mutex mutex_;  // Guards the two below, and is not held while planning.
  std::map<std::string, Answer> recent_;
  std::map<std::string, Answer> older_;
};

}  // namespace berth
