#pragma once

// A result on its way into an output folder. It waits in a hidden folder there, which may point to
// the run's private folder elsewhere. Both outlive a run that has finished training and not
// published, so that the next one can.

#include <memory>
#include <optional>
#include <vector>

#include "common/disk.h"
#include "common/files.h"

namespace berth {

class StagedResult {
 public:
  explicit StagedResult(const fs::path& output_folder);
  StagedResult(const StagedResult&) = delete;
  StagedResult& operator=(const StagedResult&) = delete;
  ~StagedResult();

  // An empty folder, on the output folder's disk.
  const fs::path& path() const { return path_; }
  // Where the first rank writes: path(), unless there is a private folder.
  const fs::path& source() const { return source_; }

  // Takes over the run's private folder. If files cannot be linked from there, room for `bytes` is
  // kept for their copies.
  void write_in(std::unique_ptr<TempDir> private_folder, int64_t bytes);
  // For files that another host will send.
  void reserve_room(int64_t bytes) { room_.emplace(path_, bytes); }
  void release_room() { room_.reset(); }

  // Puts the finished result in that folder at path() too, whole or not at all.
  void gather(const fs::path& finished);
  // The result is safe elsewhere, so none of this need be kept.
  void discard() { is_needed_ = false; }

 private:
  TempDir folder_;
  std::unique_ptr<TempDir> private_folder_;
  fs::path path_;
  fs::path source_;
  std::optional<ReservedRoom> room_;
  bool is_needed_ = true;
};

// What a run's StagedResult has left behind, if that run is over.
struct Leftover {
  fs::path folder;
  fs::path private_folder;  // May be empty.

  // The folder in it that has a whole, finished result, if any does.
  std::optional<fs::path> finished_result() const;
  void remove() const;
};

std::vector<Leftover> leftovers_in(const fs::path& output_folder);

}  // namespace berth
