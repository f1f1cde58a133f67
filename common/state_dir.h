#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/files.h"

namespace berth {

inline constexpr const char* kArtifactsFolder = "artifacts";

// The folder in which a coordinator or a worker keeps its state, held against any other process
// for as long as this object lives.
class StateDir {
 public:
  // Creates the folder if need be, and empties its scratch. `role` is "server" or "worker". Throws
  // kBadInput if the folder is in use, or belongs to another role or another format version. From
  // here on, what this process and its children create is for their user alone.
  StateDir(const fs::path& path, std::string_view role);

  // A folder to copy a server's `original` into. Throws kBadInput unless it is new, or only ever
  // held backups of that one: a server that has lost its state must not empty the last copy too.
  static StateDir for_backup(const fs::path& path, const fs::path& original);

  const fs::path& path() const { return path_; }
  // Random, and the same for as long as the folder lasts. Only its user can read it.
  std::string id() const;
  fs::path artifacts() const { return path_ / kArtifactsFolder; }
  // For files that are worthless once the process has gone.
  fs::path scratch() const { return path_ / "scratch"; }

 private:
  StateDir(const fs::path& path, std::string_view role,
           const std::optional<std::string>& backup_of);

  fs::path path_;
  File lock_;
};

}  // namespace berth
