#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>

#include "common/units.h"

namespace berth {

// Remembers the SHA-256 of large files from one command to the next, as a model's takes seconds.
// A digest holds while the file's inode, size and times stay as they were. No program can set the
// time of the last change, so any write ends it.
struct DigestCache {
  // Where the notes are kept. If it is empty or cannot be written, every file is read.
  std::filesystem::path cache_dir;
  int64_t smallest_file_bytes = 16 * kMiB;
  // File times are coarse: a file changed more lately than this may change again under one time.
  std::chrono::milliseconds settling_time = std::chrono::seconds(2);

  std::string sha256_of(const std::filesystem::path& file) const;
};

}  // namespace berth
