#include "engine/train/checkpoint/checkpointer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/hf/folder.h"
#include "engine/hf/safetensors.h"
#include "engine/job/migration.h"
#include "engine/job/record.h"
#include "engine/step/state.h"
#include "engine/tasks/task.h"
#include "engine/train/checkpoint/state_file.h"
#include "engine/train/checkpoint/store.h"

namespace berth {
namespace {

constexpr float kLargestFp16 = 65504;

struct StateFile {
  StatePart part;
  const char* name;
};

constexpr std::array kStateFiles = {StateFile{StatePart::kWeights, kWeightsFile},
                                    StateFile{StatePart::kOptimizer, kOptimizerFile}};

void require_tensors(const fs::path& file, const std::vector<StateTensor>& tensors) {
  const SafetensorsReader reader(file);
  for (const StateTensor& tensor : tensors) {
    const auto found = reader.entries().find(tensor.name);
    if (found == reader.entries().end()) bad_input("{} lacks {}", file.string(), tensor.name);
    reader.expect(found->second, tensor.shape);
  }
}

// A step's loss is from before its update, so nothing has yet vouched for what the update left.
void require_finite(int64_t step, const std::string& name, std::span<const float> piece) {
  if (std::all_of(piece.begin(), piece.end(), [](float x) { return std::isfinite(x); })) return;
  fail(ErrorKind::kDiverged,
       "training diverged at step {}: {} is not finite; try a lower learning_rate", step, name);
}

// No step could follow such weights, so they must not take the place of an earlier checkpoint.
void require_fp16_range(int64_t step, const std::string& name, std::span<const float> piece) {
  if (std::ranges::all_of(piece, [](float x) { return std::abs(x) <= kLargestFp16; })) return;
  fail(ErrorKind::kDiverged,
       "training diverged at step {}: {} is too large for fp16; try a lower learning_rate", step,
       name);
}

}  // namespace

Checkpointer::Checkpointer(const RankTask& task, int64_t total_steps, Trainer& trainer, RunLog* log,
                           const ProgressSink& progress)
    : task_(task),
      total_steps_(total_steps),
      trainer_(trainer),
      ranks_(trainer.groups().all),
      log_(log),
      progress_(progress),
      policy_(save_policy(task.job.job(), total_steps)),
      enabled_(from_first_rank(ranks_, !task.checkpoint_dir.empty())) {}

Checkpointer::Position Checkpointer::resume(const std::function<void(int64_t)>& reevaluate) {
  if (!enabled_) return {};
  const Clock::time_point start = Clock::now();
  std::vector<Checkpoint> checkpoints;
  std::optional<Checkpoint> chosen;
  Position position;
  FirstRankWork on_disk(ranks_);
  on_disk([&] {
    checkpoints = list_checkpoints(task_.checkpoint_dir);
    for (const Checkpoint& checkpoint : checkpoints) require_same_job(checkpoint);
    chosen = newest_sound(checkpoints);
    if (chosen) {
      for (const StateFile& file : kStateFiles) {
        require_tensors(chosen->folder / file.name, list_state(trainer_, file.part));
      }
      log_->restore(*chosen);
      restore_best_weights(*chosen);
      if (log_->best_is_outdated() && !task_.job.job().load_best_model_at_end()) log_->doubt_best();
      position = {chosen->step, log_->best_metric(), log_->first_loss()};
    }
    for (const Checkpoint& checkpoint : checkpoints) {
      if (checkpoint.step > position.step) discard_checkpoint(checkpoint);
    }
    prune_checkpoints(task_.checkpoint_dir, policy_.keep);
  });
  if (const auto failure = share_failure(ranks_, on_disk.failure())) failure->raise();
  position = from_first_rank(ranks_, position);
  if (position.step == 0) return position;

  if (from_first_rank(ranks_, log_ != nullptr && log_->best_is_outdated())) {
    load_best();
    reevaluate(position.best_metric.best_step);
  }
  for (const StateFile& file : kStateFiles) {
    read_state_file(chosen ? chosen->folder / file.name : fs::path(), trainer_, file.part);
  }
  if (const auto scale = from_first_rank(ranks_, chosen ? chosen->loss_scale : std::nullopt)) {
    trainer_.restore_loss_scale(*scale);
  }
  saved_step_ = position.step;
  last_attempt_ = Clock::now();
  v1::Progress progress;
  *progress.mutable_resumed() = progress_since(start);
  if (ranks_.rank() == 0) progress_(progress);
  return position;
}

// A checkpoint of the best step has no second copy of its weights.
void Checkpointer::restore_best_weights(const Checkpoint& checkpoint) const {
  const int64_t best = log_->best_metric().best_step;
  if (!task_.job.job().load_best_model_at_end() || best == 0) return;
  const fs::path file =
      checkpoint.folder / (best == checkpoint.step ? kWeightsFile : kBestWeightsFile);
  require_tensors(file, list_state(trainer_, StatePart::kWeights));
  const fs::path copy = task_.output_dir / kBestWeightsFile;
  fs::copy_file(file, copy);
  fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
}

void Checkpointer::require_same_job(const Checkpoint& checkpoint) const {
  if (!checkpoint.damage.empty()) return;
  // A server's job is not migrated: it keeps the keys and the tokens that it was prepared with.
  const StoredRun stored =
      task_.began_in.empty() ? checkpoint.run() : migrated(checkpoint.run(), task_.input_hashes);
  // It is the plan's precision that shapes the result, whether the job names it or says `auto`.
  std::vector<std::string> differences =
      run_differences(stored, job_record(task_.job.job(), task_.input_hashes), task_.plan.data(),
                      /*except_key=*/"precision");
  if (checkpoint.plan.precision() != task_.plan.precision()) {
    differences.push_back(fmt::format("the precision was {} and is now {}",
                                      checkpoint.plan.precision(), task_.plan.precision()));
  }
  if (differences.empty() && checkpoint.total_steps != total_steps_) {
    differences.push_back(
        fmt::format("it had {} steps and now has {}", checkpoint.total_steps, total_steps_));
  }
  if (differences.empty()) return;
  bad_input("{} is a checkpoint of another job: {}", checkpoint.folder.string(),
            fmt::join(differences, "; "));
}

std::optional<Checkpoint> Checkpointer::newest_sound(
    const std::vector<Checkpoint>& checkpoints) const {
  std::vector<std::string> faults;
  for (const Checkpoint& checkpoint : checkpoints) {
    const std::string damage = find_damage(checkpoint);
    if (damage.empty()) {
      for (const std::string& fault : faults) {
        note(fmt::format("A damaged checkpoint is passed over and removed: {}.", fault));
      }
      return checkpoint;
    }
    faults.push_back(fmt::format("{} ({})", checkpoint.folder.filename().string(), damage));
  }
  if (faults.empty()) return std::nullopt;
  bad_input(
      "every checkpoint in {} is damaged: {}. Restore one, or start again by removing them or "
      "with --overwrite",
      task_.checkpoint_dir.string(), fmt::join(faults, ", "));
}

bool Checkpointer::is_due(int64_t step) const {
  if (!enabled_ || ranks_.rank() > 0) return false;
  const std::chrono::duration<double, std::ratio<60>> minutes = Clock::now() - last_attempt_;
  return step % policy_.every_steps == 0 || minutes.count() >= policy_.every_minutes;
}

void Checkpointer::save_in_passing(int64_t step) {
  if (const auto failure = save(step)) {
    note(fmt::format("Step {} could not be saved: {}. Training goes on, but after a crash {}.",
                     step, failure->message, fallback()));
  }
}

void Checkpointer::save_to_stop(int64_t step) {
  if (!enabled_ || step == saved_step_) return;
  if (const auto failure = save(step)) {
    failure->raise_as(
        fmt::format("stopped at step {}, which could not be saved: {}. If run again, {}", step,
                    failure->message, fallback()));
  }
}

void Checkpointer::save_best(int64_t step) {
  const fs::path file = task_.output_dir / kBestWeightsFile;
  std::optional<SafetensorsWriter> writer;
  FirstRankWork on_disk(ranks_);
  on_disk([&] { writer.emplace(file, list_state(trainer_, StatePart::kWeights)); });
  export_state(trainer_, StatePart::kWeights, [&](const std::string& /*name*/, auto piece) {
    on_disk([&] { writer->append(piece); });
  });
  best_step_ = step;
  best_failure_ = share_failure(ranks_, on_disk.failure());
  if (!best_failure_) return;
  writer.reset();
  if (std::error_code ignored; ranks_.rank() == 0) fs::remove(file, ignored);
  note(
      fmt::format("The best model, of step {}, could not be saved: {}. Training goes on, since a "
                  "better one may come before the next checkpoint.",
                  step, best_failure_->message));
}

void Checkpointer::load_best() {
  require_best();
  read_state_file(task_.output_dir / kBestWeightsFile, trainer_, StatePart::kWeights);
}

void Checkpointer::require_best() const {
  if (!best_failure_) return;
  best_failure_->raise_as(
      fmt::format("the best model, of step {}, could not be saved: {}. If run again, {}",
                  best_step_, best_failure_->message, fallback()));
}

std::optional<WorkFailure> Checkpointer::save(int64_t step) {
  if (step != best_step_) require_best();
  const Clock::time_point start = Clock::now();
  const std::vector<int64_t> peak_bytes = ranks_.gather(trainer_.device().arena().peak_bytes());
  if (log_ != nullptr) log_->add_peaks(peak_bytes);
  std::optional<WorkFailure> failure = share_failure(ranks_, write(step));
  last_attempt_ = Clock::now();
  if (failure && failure->kind == ErrorKind::kDiverged) failure->raise();
  if (failure) return failure;

  saved_step_ = step;
  FirstRankWork on_disk(ranks_);
  on_disk([&] { prune_checkpoints(task_.checkpoint_dir, policy_.keep); });
  if (on_disk.failure()) {
    note(fmt::format("An older checkpoint could not be removed: {}.", on_disk.failure()->message));
  }
  v1::Progress progress;
  *progress.mutable_saved() = progress_since(start);
  if (ranks_.rank() == 0) progress_(progress);
  return std::nullopt;
}

std::optional<WorkFailure> Checkpointer::write(int64_t step) {
  std::optional<CheckpointWriter> writer;
  FirstRankWork on_disk(ranks_);
  on_disk([&] {
    // An earlier save may have failed before it had tidied up.
    prune_checkpoints(task_.checkpoint_dir, policy_.keep);
    writer.emplace(task_.checkpoint_dir);
  });
  for (const StateFile& file : kStateFiles) {
    on_disk([&] {
      writer->begin_file(file.name);
      writer->write(safetensors_header(list_state(trainer_, file.part)));
    });
    export_state(trainer_, file.part, [&](const std::string& name, std::span<const float> piece) {
      on_disk([&] {
        require_finite(step, name, piece);
        if (trainer_.loss_scale() && file.part == StatePart::kWeights)
          require_fp16_range(step, name, piece);
        writer->write({reinterpret_cast<const char*>(piece.data()), piece.size_bytes()});
      });
    });
  }
  on_disk([&] {
    writer->begin_file(kConfigFile);
    writer->write(finetuned_config_json(task_.job));
    log_->copy_logs(*writer);
    const int64_t best = log_->best_metric().best_step;
    if (task_.job.job().load_best_model_at_end() && best != 0 && best != step) {
      writer->copy_file(task_.output_dir / kBestWeightsFile);
    }
    writer->publish({.step = step,
                     .total_steps = total_steps_,
                     .job = job_record(task_.job.job(), task_.input_hashes, task_.began_in),
                     .plan = task_.plan,
                     .loss_scale = trainer_.loss_scale(),
                     .totals = log_->totals()});
  });
  return on_disk.failure();
}

std::string Checkpointer::fallback() const {
  if (saved_step_ == 0) return "the job starts from the beginning";
  return fmt::format("the job resumes from step {}", saved_step_);
}

void Checkpointer::note(const std::string& text) const {
  v1::Progress progress;
  progress.set_note(text);
  if (ranks_.rank() == 0) progress_(progress);
}

v1::CheckpointProgress Checkpointer::progress_since(Clock::time_point start) const {
  v1::CheckpointProgress progress;
  progress.set_step(saved_step_);
  progress.set_total_steps(total_steps_);
  progress.set_seconds(std::chrono::duration<double>(Clock::now() - start).count());
  return progress;
}

}  // namespace berth
