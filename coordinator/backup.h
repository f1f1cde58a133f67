#pragma once

#include <cstdint>

#include "common/files.h"

namespace berth {

struct BackupSummary {
  int64_t jobs = 0;
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t copied_bytes = 0;  // The rest was there from an earlier backup.
};

// Makes `to` a state folder with the jobs that `from` had at one moment, and all of their files.
// A server may be running on `from`, and is not held up. `to` is new, empty, or an earlier backup,
// which stays whole until this one is. Throws kSystem, after copying all the rest, if a file that a
// job uses is missing or damaged.
BackupSummary back_up_state(const fs::path& from, const fs::path& to);

}  // namespace berth
