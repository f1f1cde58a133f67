#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "common/files.h"

namespace berth {

// A file that grows by lines. What a full disk will not take waits in memory, so that a line of a
// log never costs the run.
class LogFile {
 public:
  explicit LogFile(const fs::path& path) : file_(File::create(path)) {}

  void append(std::string_view text);
  // Writes the lines that are waiting, or throws DiskFull.
  void flush();
  // After a flush that failed: leaves only whole lines in the file.
  void trim() { file_.resize(written_); }
  int64_t written_bytes() const { return written_; }
  // All that has been appended, written or not.
  void read(const std::function<void(std::string_view)>& sink) const;

 private:
  File file_;
  int64_t written_ = 0;  // A write that failed may have left more in the file.
  std::string waiting_;
};

}  // namespace berth
