#pragma once

// The plan's first rank reports progress and writes the files, but the terminal and the output
// folder are the leader's. Where those are two processes, these are the ends of a line between
// them: a group of two, the leader first. On one host they share the folders. Across hosts, the
// first rank works in folders of its own, of which the leader's are kept a copy.

#include <optional>

#include "common/files.h"
#include "engine/comm/communicator.h"
#include "engine/train/rank.h"

namespace berth {

struct RunFolders {
  fs::path checkpoints;  // Empty if the run keeps none.
  fs::path result;
};

// The leader's end. Returns when the first rank has closed its own. `before_result` is called
// when it has no more news, and any files of its result are about to come. If they cannot be
// written, the first rank keeps them, and the error says where.
void serve_first_rank(Communicator& line, const RunFolders& folders, bool same_host,
                      const ProgressSink& show, const std::function<void()>& before_result);

class LineToLeader {
 public:
  // `scratch` is a folder on this host.
  LineToLeader(Communicator& line, bool same_host, const fs::path& scratch);

  const RunFolders& folders() const { return folders_; }
  void report(const v1::Progress& progress);
  // Hands over any finished result, and waits to hear that it has been written.
  void close();

 private:
  Communicator& line_;
  std::optional<TempDir> copy_;  // Across hosts.
  RunFolders folders_;
};

}  // namespace berth
