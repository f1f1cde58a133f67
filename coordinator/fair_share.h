#pragma once

#include <map>
#include <string>
#include <vector>

#include "coordinator/job_table.h"

namespace berth {

// How much each user has had of the devices lately, and the order of the queue that follows. For
// one thread at a time.
class FairShare {
 public:
  // The table must outlive this.
  explicit FairShare(const JobTable& jobs) : jobs_(jobs) {}

  // Charges the running jobs' devices to their owners.
  void pass_time(Millis elapsed);

  // The queued jobs: the highest priority first, then the user with the least use, and each user's
  // own as they were submitted. A device that a user holds, and each job of theirs that is ahead,
  // counts as some use still to come, so users take turns when many devices are free at once.
  std::vector<LiveJobPtr> queue() const;

 private:
  const JobTable& jobs_;
  std::map<std::string, double> device_seconds_;
};

}  // namespace berth
