#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/files.h"

namespace berth {

// Holds an output folder against every other `berth train`, until this process ends in any way.
// It makes the folder if need be, and at the end removes the folders that it made if they are
// empty.
class FolderLock {
 public:
  // Throws kBadInput if another process holds the folder.
  explicit FolderLock(const fs::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  // Why the folder is not held after all, as where its file system has no locks. Usually empty.
  const std::string& failure() const { return failure_; }

 private:
  std::vector<fs::path> made_;  // The innermost first.
  std::optional<File> file_;
  std::string failure_;
};

}  // namespace berth
