#pragma once

// The folder that holds a job's checkpoints, each in a folder "checkpoint-<step>" of its own. It
// need not exist, and whatever else is in it is left alone. docs/checkpoints.md has the format.
//
// All that read the folder throw kBadInput, having changed nothing, if a newer berth wrote a
// checkpoint there.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"
#include "common/files.h"
#include "common/sha256.h"
#include "engine/train/checkpoint/manifest.h"

namespace berth {

// Where the checkpoint of that step is, or would be.
fs::path checkpoint_folder(const fs::path& dir, int64_t step);

// The newest first, damaged ones included. Only their manifests are read.
std::vector<Checkpoint> list_checkpoints(const fs::path& dir);

// The newest whose manifest is sound.
std::optional<Checkpoint> newest_checkpoint(const fs::path& dir);

// Whether there are checkpoints, and none is sound. It reads every file of those that it tries.
bool holds_only_damaged(const fs::path& dir);

// Removes every checkpoint and the leftovers of interrupted saves, then `dir` if that empties it.
void remove_checkpoints(const fs::path& dir);

// Removes leftovers, checkpoints whose manifests are damaged, and all but the newest `keep` others.
void prune_checkpoints(const fs::path& dir, int keep);

// Takes it out of sight first, so that no crash leaves half of it.
void discard_checkpoint(const Checkpoint& checkpoint);

// The same for all those of earlier steps. Returns whether there were any.
bool discard_checkpoints_before(const fs::path& dir, int64_t step);

// Puts a copy of a checkpoint from elsewhere at `folder`, in place of any that is there. `fill`
// writes and syncs its files, out of sight.
void adopt_checkpoint(const fs::path& folder, const std::function<void(const fs::path&)>& fill);

// Writes one checkpoint out of sight. Unless it is published, it leaves nothing behind.
class CheckpointWriter {
 public:
  explicit CheckpointWriter(const fs::path& dir);

  // Ends the file before, if any.
  void begin_file(const std::string& name);
  void write(std::string_view bytes);
  // Begins a file of the same name, and writes all of this one to it.
  void copy_file(const fs::path& path);

  // Where it is being written. What else is put there is no part of it, and is not checked.
  const fs::path& folder() const { return folder_; }

  // Adds the manifest, with the files written, and returns once the checkpoint is durable.
  void publish(Checkpoint checkpoint);

 private:
  void end_file();

  TempDir staging_;
  fs::path folder_;
  std::optional<File> file_;
  Sha256 hash_;  // Of `file_`, so far.
  std::vector<CheckpointFile> written_;
};

int64_t one_checkpoint_bytes(const v1::JobSpec& job, const v1::Plan& plan);
// The most disk that the job's checkpoints take at any moment: those kept, and one being written.
int64_t checkpoint_disk_bytes(const v1::JobSpec& job, const v1::Plan& plan);

}  // namespace berth
