#pragma once

// What the coordinator shows to monitoring: its state when asked, and events as they happen.

#include <cstddef>
#include <vector>

#include "coordinator/job_table.h"

namespace berth {

struct Census {
  struct Running {
    LiveJobPtr job;
    // For how long it has shown no progress, and after how long the watchdog ends its attempt.
    Millis silence{0};
    Millis silence_allowed{0};
  };

  size_t queued_jobs = 0;
  Millis longest_wait{0};  // Of those, since each was last queued.
  std::vector<Running> running;
  // Jobs, queued or running, that have lost attempts since their last checkpoint.
  std::vector<LiveJobPtr> set_back;
  std::vector<ClusterDevice> devices;
};

// Called with the coordinator's lock held, so each must be quick and must not throw.
class Observer {
 public:
  enum class Refusal { kDoesNotFit, kQueueFull };

  virtual ~Observer() = default;

  // A submission was turned away, and so never became a job.
  virtual void refused(Refusal /*why*/) {}
  // `from` is unspecified for a new job.
  virtual void job_moved(v1::JobState /*from*/, const v1::StateChange& /*change*/) {}
  virtual void job_started_after(Millis /*wait*/) {}
  // It fell silent or was replaced, and did not deregister.
  virtual void worker_lost() {}
};

}  // namespace berth
