#pragma once

// The runs that a sweep's flags ask for.

#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/job_inputs.h"
#include "engine/report/comparison.h"

namespace berth {

inline constexpr size_t kMostSweepRuns = 1000;

struct SweepRun {
  JobFlags flags;  // With the job file, they make the same job for `berth train`.
  LocalJob job;
  ComparedRun outcome;  // Its settings from the start, and the rest once it has ended.
};

struct Sweep {
  fs::path folder;
  std::vector<SweepRun> runs;  // The last key varies fastest.
};

// Checks each run's keys, and finds its files. Throws kBadInput.
Sweep lay_out_sweep(const Arguments& arguments, Venue venue);

// Takes each run's DataSummary::held_out_sha256 in turn, and throws kBadInput if two that should
// hold out the same rows do not.
class HeldOutCheck {
 public:
  void add(const SweepRun& run, const std::string& held_out_sha256);

 private:
  // By the keys that are meant to change those rows: the first run's settings, and its rows.
  std::map<std::string, std::pair<std::string, std::string>> seen_;
};

}  // namespace berth
