#pragma once

// What a lost attempt means for its job: whose doing it was, and when and where to try again.

#include <optional>
#include <set>
#include <string>

#include "coordinator/cluster.h"

namespace berth {

// So many of its own, with no later checkpoint between them, fail a job. A rank is killed or
// frozen from outside far more often than it crashes, so that takes more proof.
inline constexpr int kMaxOwnCrashes = 3;
inline constexpr int kMaxOwnDeaths = 10;

struct Loss {
  enum class Cause {
    kMachine,  // A worker, its disk, its driver or the network. It is never the job's doing.
    kDeath,    // A rank was killed, gave up without a word, froze or stalled.
    kCrash,    // A rank brought about its own end.
  };

  v1::Failure failure;
  Cause cause = Cause::kMachine;
  std::set<std::string> workers;  // At which it may lie.
  // Whether the last attempt on each of those went well, which points at the job instead.
  bool workers_were_proven = false;
};

// Notes the loss of the running attempt in the record. Returns why the job fails, if it does.
std::optional<v1::Failure> count_loss(v1::JobRecord& record, const Loss& loss);

// Notes that the job does not fit on the worker's disk.
void count_small_disk(v1::Setbacks& setbacks, const std::string& worker_id);

// For how long after it is queued again the job starts nowhere, and for how long it keeps off the
// disks that were too small.
Millis backoff(const v1::Setbacks& setbacks, Millis lease);
Millis time_off_small_disks(const v1::Setbacks& setbacks, Millis lease);

}  // namespace berth
