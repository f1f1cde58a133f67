#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "coordinator/cluster.h"

namespace berth {

// Of the jobs that ask for one pool, a round looks past this many that wait for devices. Those of
// one shape count once.
inline constexpr int kBackfillDepth = 32;

struct Start {
  v1::Plan plan;
  std::vector<v1::Slot> slots;  // One for each rank.
};
struct Wait {
  std::string reason;
  bool fits = false;  // Whether the job is known to fit the registered devices.
};
struct Refuse {
  v1::Plan refusal;
};
using Decision = std::variant<Start, Wait, Refuse>;

// A running job is to checkpoint and go back to the queue.
struct Halt {
  size_t running = 0;  // Its place in Cluster::running.
  std::string reason;
};

struct Decisions {
  std::vector<Decision> queue;  // One for each job.
  std::vector<Halt> halts;
};

// A pure function. `queue` is in the order in which jobs are to be served, and so by priority.
//
// A job starts on free devices, with all of its ranks or none. Otherwise it claims devices that
// are being vacated, halting the fewest and least jobs of lower priority that make room. Otherwise
// it waits, and later jobs go ahead until it is overdue; from then on they get no device that it
// could use. A job that fits nowhere holds nobody up: it waits if it has ever fitted, and is
// otherwise refused once the cluster settles. Jobs on draining workers are halted. A job that
// has lost attempts prefers other workers, and a worker on trial has one job at a time.
Decisions schedule(const Cluster& cluster, std::span<const QueuedJob> queue,
                   const Planner& planner);

// Whether any registered device is of the pool. Every device is of the pool "".
bool has_devices_for(const Cluster& cluster, const std::string& pool);

// What follows "worker" in a message about the pool's workers, with its space. Empty for "".
std::string of_pool(const std::string& pool);

// Plans the job as if no device were busy, draining or short of memory; its pool must have one.
// Throws kBadInput if no kind of device can serve the job's pins or precision.
v1::Plan plan_on_whole_cluster(const Cluster& cluster, const v1::PreparedJob& job,
                               const Planner& planner);

}  // namespace berth
