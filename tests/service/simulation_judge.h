#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "coordinator/coordinator.h"

namespace berth {

// An invariant does not hold. The message begins with its name.
struct Violation : std::logic_error {
  using std::logic_error::logic_error;
};

inline void demand(bool holds, const char* invariant) {
  if (!holds) throw Violation(invariant);
}

// How the run_name of a job begins whose rank 0 always crashes after its first step.
inline constexpr const char* kCrashingJob = "crashing";

// Follows every job of a simulation from outside, by its stored record and its events, and throws
// Violation. Each job is known by its run_name.
class Judge {
 public:
  struct Case {
    v1::JobRecord record;  // As last seen.
    std::vector<v1::JobEvent> events;
    int64_t step = 0;      // The last of the attempt.
    bool halting = false;  // In the attempt.
  };

  explicit Judge(const ArtifactStore& artifacts) : artifacts_(artifacts) {}

  // To be called whenever the store may have changed.
  void observe(const Store& store, Coordinator& coordinator);
  // The coordinator has answered a submission with this job.
  void acknowledged(const v1::Job& job);
  // It has taken this report. To be called before the next observe().
  void accepted(const v1::ReportAttemptRequest& report, const Store& store) const;
  // Nothing about the job has changed unseen, and its events read the same from `sequence` on.
  void revisit(const std::string& job_id, size_t sequence, Coordinator& coordinator) const;
  void forget(const std::string& job_id);

  const std::map<std::string, Case>& cases() const { return cases_; }
  // Ids in order of submission.
  const std::vector<std::string>& live() const { return live_; }
  const std::vector<std::string>& ended() const { return ended_; }

 private:
  void follow(const v1::JobRecord& record, Coordinator& coordinator);
  void check_checkpoints(const v1::JobRecord& before, const v1::JobRecord& after) const;
  static void check_event(Case& known, const v1::JobSpec& spec, const v1::JobEvent& event);

  const ArtifactStore& artifacts_;
  std::map<std::string, Case> cases_;       // By id.
  std::map<std::string, std::string> ids_;  // By run_name.
  std::vector<std::string> live_;
  std::vector<std::string> ended_;
};

}  // namespace berth
