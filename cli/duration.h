#pragma once

#include <chrono>
#include <string>

namespace berth {

// Reads "90" (seconds), "90s", "1.5h", "1h 30min", "1:30:00", or Slurm's "2-12:00:00". Throws
// kBadInput for anything else, for zero, and for "1:30", which may be hours or minutes.
std::chrono::milliseconds parse_duration(const std::string& text);

}  // namespace berth
