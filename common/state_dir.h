#pragma once

#include <string_view>

#include "common/files.h"

namespace berth {

// The folder in which a coordinator or a worker keeps its state, held against any other process
// for as long as this object lives.
class StateDir {
 public:
  // Creates the folder if need be, and empties its scratch. `role` is "server" or "worker". Throws
  // kBadInput if the folder is in use, or belongs to another role or another format version.
  StateDir(const fs::path& path, std::string_view role);

  const fs::path& path() const { return path_; }
  fs::path artifacts() const { return path_ / "artifacts"; }
  // For files that are worthless once the process has gone.
  fs::path scratch() const { return path_ / "scratch"; }

 private:
  fs::path path_;
  File lock_;
};

}  // namespace berth
