#pragma once

// Checks that run in child processes. A device may then crash, hang or ruin its CUDA context at no
// cost to the caller, and no context outlives the check.

#include <chrono>
#include <optional>
#include <span>
#include <string>

#include "berth/v1/plan.pb.h"
#include "kernels/traits.h"

namespace berth {

inline constexpr const char* kTrialSubcommand = "__trial";

// In place of a GPU's index.
inline constexpr int kTheCpu = -1;

struct TrialResult {
  bool passed = false;
  std::string account;        // What was found, or what went wrong.
  bool inconclusive = false;  // It ran out of time or of memory, and saw nothing wrong.
};

// After this long a child counts as hung. Throws kBadInput for a bad BERTH_SELF_CHECK_SECONDS.
std::chrono::seconds trial_time_limit();

// compare_with_cpu, in each precision that the device has.
TrialResult try_ops(int gpu, FastPaths paths = {});

// Sums a tensor over a process for each of `gpus`: through NCCL, or between CPUs through Gloo.
TrialResult try_collectives(std::span<const int> gpus);

// The link among two or more such processes. Nothing if any of them fails.
std::optional<v1::Link> time_collectives(std::span<const int> gpus);

// The main function of `berth __trial`.
void serve_trial();

}  // namespace berth
