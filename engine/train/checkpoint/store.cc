#include "engine/train/checkpoint/store.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "common/units.h"
#include "engine/job/cadence.h"
#include "engine/step/trainer.h"
#include "engine/train/result_size.h"

namespace berth {
namespace {

constexpr std::string_view kCheckpointPrefix = "checkpoint-";
// Of a checkpoint on its way in or out.
constexpr std::string_view kLeftoverPrefix = ".berth-checkpoint-";

std::string checkpoint_name(int64_t step) { return fmt::format("{}{}", kCheckpointPrefix, step); }

// The step of one of berth's checkpoints, or 0. Those of transformers' Trainer have the same names,
// but none of these files, and damage is unlikely to take all three.
int64_t step_of(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  if (!name.starts_with(kCheckpointPrefix)) return 0;
  int64_t step = 0;
  std::from_chars(name.data() + kCheckpointPrefix.size(), name.data() + name.size(), step);
  if (name != checkpoint_name(step) || !entry.is_directory()) return 0;
  for (const char* file : {kManifestFile, kManifestHashFile, kOptimizerFile}) {
    if (fs::exists(entry.path() / file)) return step;
  }
  return 0;
}

std::vector<fs::directory_entry> entries_of(const fs::path& dir) {
  if (!fs::is_directory(dir)) return {};
  return {fs::directory_iterator(dir), fs::directory_iterator()};
}

fs::path create_durably(const fs::path& dir) {
  if (fs::exists(dir)) return dir;
  const fs::path parent = create_durably(dir.parent_path());
  fs::create_directory(dir);
  sync_folder(parent);
  return dir;
}

// Of one checkpoint's tensors, which are all fp32.
double tensor_bytes(const v1::JobSpec& job, const v1::Plan& plan) {
  const double weights = 4.0 * trained_parameters(plan);
  const double best = job.load_best_model_at_end() ? weights : 0;
  // The softmax loss's classifier is no part of the model. It takes three embeddings' worth of
  // inputs, and is counted here for a model far wider than any that is in use.
  constexpr double kWidestModel = 1 << 14;
  const double extra = job.has_loss() ? 4 * (3 * kWidestModel + 1) * plan.data().labels_size() : 0;
  // Each rank holds all of Adafactor's statistics. AdamW has two moments for each weight.
  const double statistics = job.optim() == "adafactor" && !plan.devices().empty()
                                ? static_cast<double>(plan.devices(0).optimizer_bytes())
                                : 2 * (weights + extra);
  return weights + best + extra + statistics;
}

}  // namespace

fs::path checkpoint_folder(const fs::path& dir, int64_t step) {
  return dir / checkpoint_name(step);
}

std::vector<Checkpoint> list_checkpoints(const fs::path& dir) {
  std::vector<Checkpoint> checkpoints;
  for (const fs::directory_entry& entry : entries_of(dir)) {
    const int64_t step = step_of(entry);
    if (step > 0) checkpoints.push_back(read_manifest(entry.path(), step));
  }
  std::sort(checkpoints.begin(), checkpoints.end(),
            [](const Checkpoint& a, const Checkpoint& b) { return a.step > b.step; });
  return checkpoints;
}

std::optional<Checkpoint> newest_checkpoint(const fs::path& dir) {
  for (Checkpoint& checkpoint : list_checkpoints(dir)) {
    if (checkpoint.damage.empty()) return std::move(checkpoint);
  }
  return std::nullopt;
}

bool holds_only_damaged(const fs::path& dir) {
  const std::vector<Checkpoint> checkpoints = list_checkpoints(dir);
  const auto is_sound = [](const Checkpoint& each) { return find_damage(each).empty(); };
  return !checkpoints.empty() && std::none_of(checkpoints.begin(), checkpoints.end(), is_sound);
}

void remove_checkpoints(const fs::path& dir) {
  prune_checkpoints(dir, /*keep=*/0);
  ::rmdir(dir.c_str());  // It fails, as it should, on a link or a folder that holds anything else.
}

void prune_checkpoints(const fs::path& dir, int keep) {
  const std::vector<Checkpoint> checkpoints = list_checkpoints(dir);
  for (const fs::directory_entry& entry : entries_of(dir)) {
    if (entry.path().filename().string().starts_with(kLeftoverPrefix)) fs::remove_all(entry.path());
  }
  int kept = 0;
  for (const Checkpoint& checkpoint : checkpoints) {
    if (checkpoint.damage.empty() && kept++ < keep) continue;
    sync_folder(dir);  // The save of its successor may have ended just short of this.
    discard_checkpoint(checkpoint);
  }
}

void discard_checkpoint(const Checkpoint& checkpoint) {
  const fs::path hidden =
      checkpoint.folder.parent_path() / fmt::format("{}discarded", kLeftoverPrefix);
  fs::remove_all(hidden);
  rename_durably(checkpoint.folder, hidden);
  fs::remove_all(hidden);
}

bool discard_checkpoints_before(const fs::path& dir, int64_t step) {
  std::vector<Checkpoint> earlier = list_checkpoints(dir);
  std::erase_if(earlier, [&](const Checkpoint& checkpoint) { return checkpoint.step >= step; });
  for (const Checkpoint& checkpoint : earlier) discard_checkpoint(checkpoint);
  return !earlier.empty();
}

void adopt_checkpoint(const fs::path& folder, const std::function<void(const fs::path&)>& fill) {
  const TempDir staging(create_durably(fs::absolute(folder).parent_path()), kLeftoverPrefix);
  const fs::path staged = staging.path() / "staged";
  fs::create_directory(staged);
  fill(staged);
  sync_folder(staged);
  if (fs::exists(folder)) discard_checkpoint({.folder = folder});
  rename_durably(staged, folder);
}

// The inner folder gets the user's usual permissions, which a TempDir does not.
CheckpointWriter::CheckpointWriter(const fs::path& dir)
    : staging_(create_durably(fs::absolute(dir)), kLeftoverPrefix),
      folder_(staging_.path() / "staged") {
  fs::create_directory(folder_);
}

void CheckpointWriter::begin_file(const std::string& name) {
  end_file();
  file_ = File::create(folder_ / name);
}

void CheckpointWriter::write(std::string_view bytes) {
  hash_.update(bytes);
  file_.value().write(bytes);
}

void CheckpointWriter::copy_file(const fs::path& path) {
  begin_file(path.filename());
  read_in_pieces(path, [&](std::string_view piece) { write(piece); });
}

void CheckpointWriter::end_file() {
  if (!file_) return;
  file_->sync();
  written_.push_back({file_->path().filename(), file_->size(), std::exchange(hash_, {}).finish()});
  file_.reset();
}

void CheckpointWriter::publish(Checkpoint checkpoint) {
  end_file();
  checkpoint.folder = folder_;
  checkpoint.files = written_;
  write_manifest(checkpoint);
  sync_folder(folder_);
  rename_durably(folder_, staging_.path().parent_path() / checkpoint_name(checkpoint.step));
}

int64_t one_checkpoint_bytes(const v1::JobSpec& job, const v1::Plan& plan) {
  // The tensors' headers, config.json and the manifest, which spell out the plan and its labels.
  const double described = 4 * kMiB + 16.0 * plan.ByteSizeLong();
  return static_cast<int64_t>(
      std::min(tensor_bytes(job, plan) + log_disk_bytes(job, plan) + described, 0x1p60));
}

int64_t checkpoint_disk_bytes(const v1::JobSpec& job, const v1::Plan& plan) {
  const int64_t steps = std::max<int64_t>(plan.steps(), 1);
  const double each = one_checkpoint_bytes(job, plan);
  const int64_t at_once = std::min<int64_t>(save_policy(job, steps).keep + 1, steps);
  return static_cast<int64_t>(std::min(each * at_once, 0x1p60));
}

}  // namespace berth
