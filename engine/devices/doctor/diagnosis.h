#pragma once

#include <string>
#include <vector>

#include "engine/devices/doctor/facts.h"

namespace berth {

enum class Verdict {
  kOk,
  kSkipped,  // There is nothing to check.
  kWarning,  // Jobs run, but more slowly, or not all kinds of job.
  kFailed,   // Something that the machine has cannot be used.
};

struct Finding {
  std::string check;   // Such as "driver". Scripts read these, so they never change.
  std::string device;  // "cpu", "cuda:0", or empty.
  Verdict verdict = Verdict::kOk;
  std::string detail;
  std::string remedy;  // For every warning and failure.
};

// A pure function. What only follows from an earlier finding is left out.
std::vector<Finding> diagnose(const MachineFacts& facts);

}  // namespace berth
