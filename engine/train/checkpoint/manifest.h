#pragma once

// What one checkpoint says of itself, and whether that is true. docs/checkpoints.md has the format.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "berth/v1/plan.pb.h"
#include "common/files.h"
#include "engine/job/record.h"
#include "engine/step/optim/loss_scale.h"

namespace berth {

inline constexpr const char* kManifestFile = "manifest.json";
inline constexpr const char* kManifestHashFile = "manifest.sha256";
inline constexpr const char* kOptimizerFile = "optimizer.safetensors";

struct CheckpointFile {
  std::string name;
  int64_t bytes = 0;
  std::string sha256;
};

struct Checkpoint {
  fs::path folder;
  // The last step that it holds.
  int64_t step = 0;
  // Why the manifest cannot be trusted, as a phrase. If this is not empty, the rest is unset.
  std::string damage;
  int64_t total_steps = 0;
  // As job_record() gives it: the JSON of report.json's "job", with its "inputs".
  std::string job;
  // The plan that wrote it. Any other of the same precision can carry on from it.
  v1::Plan plan;
  // Present if that precision is fp16.
  std::optional<LossScale> loss_scale;
  // A JSON object in which RunLog keeps its sums.
  std::string totals;
  // All but the manifest and its hash.
  std::vector<CheckpointFile> files;
  // The release that wrote it. Set only by reading.
  std::string berth_version;

  StoredRun run() const { return {berth_version, job, plan}; }
};

// Writes and syncs the manifest and its hash in the checkpoint's folder.
void write_manifest(const Checkpoint& checkpoint);

// `step` is what the folder's name says. Throws kBadInput if the format is newer than this berth's.
Checkpoint read_manifest(const fs::path& folder, int64_t step);

// Reads every file. Returns the first thing that is wrong as a phrase, or else nothing.
std::string find_damage(const Checkpoint& checkpoint);

}  // namespace berth
