#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "coordinator/cluster.h"
#include "coordinator/store.h"

namespace berth {

// Removes the artifacts that no job uses. Whoever uploads a file, or is told that it is there, has
// a claim on it until they put it to use or a grace period passes. So does the unknown owner of a
// file that is merely found, as after a restart. For one thread at a time, which must also be the
// only one to give jobs new files.
class Janitor {
 public:
  // `now` is the coordinator's clock. The references must outlive the janitor.
  Janitor(const ArtifactStore& artifacts, const Store& store, const Millis& now, Millis grace)
      : artifacts_(artifacts), store_(store), now_(now), grace_(grace) {}

  void claim(const std::string& sha256);
  // A job has put these to use, which settles one claim on each.
  void redeem(const std::set<std::string>& digests);
  // A job no longer uses this one. It goes at the next sweep, unless it is claimed or used.
  void release(const std::string& sha256);

  // Unlinks some of what is due. The files are returned open, because freeing a large one is slow
  // and happens when it is closed.
  [[nodiscard]] std::vector<File> sweep();

 private:
  struct Claims {
    int count = 0;
    Millis until{0};
  };

  const ArtifactStore& artifacts_;
  const Store& store_;
  const Millis& now_;
  const Millis grace_;
  std::map<std::string, Claims> claims_;  // On every file that may come to be removed.
  Millis next_search_{0};
};

}  // namespace berth
