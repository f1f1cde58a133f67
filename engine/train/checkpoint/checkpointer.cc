#include "engine/train/checkpoint/checkpointer.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <utility>

#include "common/waiting.h"
#include "engine/hf/folder.h"
#include "engine/hf/safetensors.h"
#include "engine/job/migration.h"
#include "engine/job/record.h"
#include "engine/step/state.h"
#include "engine/train/checkpoint/state_file.h"
#include "engine/train/checkpoint/store.h"

namespace berth {
namespace {

void require_tensors(const fs::path& file, const std::vector<StateTensor>& tensors) {
  const SafetensorsReader reader(file);
  for (const StateTensor& tensor : tensors) {
    const auto found = reader.entries().find(tensor.name);
    if (found == reader.entries().end()) bad_input("{} lacks {}", file.string(), tensor.name);
    reader.expect(found->second, tensor.shape);
  }
}

bool are_on_one_disk(const fs::path& a, const fs::path& b) {
  struct stat of_a{};
  struct stat of_b{};
  return ::stat(a.c_str(), &of_a) == 0 && ::stat(b.c_str(), &of_b) == 0 &&
         of_a.st_dev == of_b.st_dev;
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
      schedule_(task, total_steps, Clock::now()),
      enabled_(from_first_rank(ranks_, !task.checkpoint_dir.empty())) {
  if (task.plan.devices(0).snapshot_bytes() > 0) snapshot_.emplace(trainer);
}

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
      for (const StateFile& file : state_files(trainer_)) {
        require_tensors(chosen->folder / file.name, list_stored_state(trainer_, file.part));
      }
      log_->restore(*chosen);
      restore_best_weights(*chosen);
      if (log_->best_is_outdated() && !task_.job.job().load_best_model_at_end()) log_->doubt_best();
      position = {chosen->step, log_->best_metric(), log_->first_loss()};
    }
    for (const Checkpoint& checkpoint : checkpoints) {
      if (checkpoint.step > position.step) discard_checkpoint(checkpoint);
    }
    prune_checkpoints(task_.checkpoint_dir, schedule_.policy().keep);
  });
  on_disk.raise_on_every_rank();
  position = from_first_rank(ranks_, position);
  if (position.step == 0) return position;

  if (from_first_rank(ranks_, log_ != nullptr && log_->best_is_outdated())) {
    load_best();
    reevaluate(position.best_metric.best_step);
  }
  for (const StateFile& file : state_files(trainer_)) {
    read_state_file(chosen ? chosen->folder / file.name : fs::path(), trainer_, file.part);
  }
  if (const auto scale = from_first_rank(ranks_, chosen ? chosen->loss_scale : std::nullopt)) {
    trainer_.restore_loss_scale(*scale);
  }
  saved_step_ = position.step;
  const Seconds took = Clock::now() - start;
  schedule_.note_success(took, Clock::now());
  v1::Progress progress;
  *progress.mutable_resumed() = progress_after(took);
  if (ranks_.rank() == 0) progress_(progress);
  return position;
}

// A checkpoint of the best step has no second copy of its weights.
void Checkpointer::restore_best_weights(const Checkpoint& checkpoint) const {
  const int64_t best = log_->best_metric().best_step;
  if (!task_.job.job().load_best_model_at_end() || best == 0) return;
  const fs::path file =
      checkpoint.folder / (best == checkpoint.step ? weights_file_of(trainer_) : kBestWeightsFile);
  require_tensors(file, list_stored_state(trainer_, StatePart::kWeights));
  copy_contents(file, task_.output_dir / kBestWeightsFile);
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
  return in_flight_ ? schedule_.is_due(step) : schedule_.is_due(step, Clock::now());
}

bool Checkpointer::has_written() const {
  return in_flight_ && ranks_.rank() == 0 &&
         in_flight_->written.wait_for(Seconds(0)) == std::future_status::ready;
}

bool Checkpointer::save_in_passing(int64_t step) {
  const Clock::time_point start = Clock::now();
  if (!collect_in_passing(step)) return false;
  if (std::exchange(has_unjudged_failure_, false) && is_out_of_patience(step)) return false;
  if (!snapshot_) return bears(save(step), step, step);

  CheckpointContents contents = contents_at(step);
  snapshot_->take();
  InFlight& flight = in_flight_.emplace();
  flight.contents = std::move(contents);
  flight.blocked = Clock::now() - start;
  if (ranks_.rank() > 0) return true;
  std::packaged_task<Written(const std::stop_token&)> work(
      [this, &flight](const std::stop_token& stop) { return write_snapshot(flight, stop); });
  flight.written = work.get_future();
  flight.writer = std::jthread(std::move(work));
  return true;
}

bool Checkpointer::collect_in_passing(int64_t step) {
  if (!in_flight_) return true;
  const int64_t tried = in_flight_->contents.step;
  return bears(await_write(), tried, step);
}

void Checkpointer::collect() {
  if (!in_flight_) return;
  const int64_t tried = in_flight_->contents.step;
  if (const auto failure = await_write()) {
    schedule_.note_failure(tried, Clock::now());
    has_unjudged_failure_ = true;
    note(fmt::format("Step {} could not be saved: {}.", tried, failure->message));
  }
}

void Checkpointer::collect_alone() {
  if (!in_flight_ || !in_flight_->written.valid()) return;
  const Written written = in_flight_->written.get();
  if (!written.failure) report_saved(in_flight_->contents.step, written, in_flight_->blocked);
}

bool Checkpointer::bears(const std::optional<WorkFailure>& failure, int64_t tried, int64_t step) {
  if (!failure) return true;
  schedule_.note_failure(tried, Clock::now());
  if (is_out_of_patience(step)) return false;
  note(fmt::format("Step {} could not be saved: {}. Training goes on{}, but after a crash {}.",
                   tried, failure->message,
                   schedule_.policy().is_required ? " for a while, with more tries" : "",
                   fallback()));
  return true;
}

bool Checkpointer::is_out_of_patience(int64_t step) const {
  return from_first_rank(ranks_, schedule_.is_out_of_patience(step));
}

void Checkpointer::save_or_fail(int64_t step) {
  if (const auto failure = save(step)) {
    failure->raise_as(fmt::format(
        "checkpoints keep failing, so training has ended at step {}: {}. If run again, {}; with "
        "`require_checkpoints: false` it would train on without them",
        step, failure->message, fallback()));
  }
}

void Checkpointer::save_and_raise(int64_t step, const DiskFull& cause) {
  collect();
  if (enabled_ && step != saved_step_) save(step);
  throw FirstRankError<DiskFull>(
      fmt::format("{}. Make room on that disk. If run again, {}", cause.what(), fallback()));
}

bool Checkpointer::make_room_in(const fs::path& folder) {
  bool has_made_any = false;
  FirstRankWork on_disk(ranks_);
  on_disk([&] {
    has_made_any = are_on_one_disk(folder, task_.checkpoint_dir) &&
                   discard_checkpoints_before(task_.checkpoint_dir, saved_step_);
  });
  if (has_made_any) {
    note(fmt::format("The disk is full, so the checkpoints before step {} have been removed.",
                     saved_step_));
  }
  return from_first_rank(ranks_, has_made_any);
}

void Checkpointer::save_to_stop(int64_t step) {
  // There may be time for only one write.
  if (in_flight_ && in_flight_->contents.step != step) give_up_write();
  collect();
  if (!enabled_ || step == saved_step_) return;
  if (const auto failure = save(step)) {
    failure->raise_as(
        fmt::format("stopped at step {}, which could not be saved: {}. If run again, {}", step,
                    failure->message, fallback()));
  }
}

void Checkpointer::save_best(int64_t step) {
  collect();  // A save in flight may have yet to copy the file.
  const fs::path file = task_.output_dir / kBestWeightsFile;
  std::optional<SafetensorsWriter> writer;
  FirstRankWork on_disk(ranks_);
  on_disk([&] { writer.emplace(file, list_stored_state(trainer_, StatePart::kWeights)); });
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

void Checkpointer::settle_on_best(int64_t step) {
  const int64_t best = from_first_rank(ranks_, log_ != nullptr ? log_->best_metric().best_step : 0);
  has_settled_on_best_ = best != step;
  if (has_settled_on_best_) load_best();
  const fs::path file = task_.output_dir / kBestWeightsFile;
  if (ranks_.rank() > 0 || !fs::exists(file)) return;
  // Unless the result has room of its own, it takes this.
  if (fs::exists(task_.output_dir / kWeightsFile)) {
    fs::remove(file);
  } else {
    fs::rename(file, task_.output_dir / kWeightsFile);
  }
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

CheckpointContents Checkpointer::contents_at(int64_t step) {
  if (step != best_step_) require_best();
  const std::vector<int64_t> peak_bytes = ranks_.gather(trainer_.device().arena().peak_bytes());
  CheckpointContents contents{
      .step = step, .total_steps = total_steps_, .loss_scale = trainer_.loss_scale()};
  // The last step's weights are then gone, and no step is left that would need them.
  if (has_settled_on_best_) contents.best = CheckpointContents::Best::kTrainer;
  if (log_ == nullptr) return contents;
  const int64_t best = log_->best_metric().best_step;
  if (task_.job.job().load_best_model_at_end() && best != 0 && best != step &&
      !has_settled_on_best_) {
    contents.best = CheckpointContents::Best::kOutputFolder;
  }
  log_->add_peaks(peak_bytes);
  contents.logs = log_->logs_by_name();
  contents.totals = log_->totals();
  return contents;
}

std::optional<WorkFailure> Checkpointer::save(int64_t step) {
  const CheckpointContents contents = contents_at(step);
  const auto stream = [&] {
    return write(contents, [&](StatePart part, const StateSink& sink) {
      export_state(trainer_, part, sink);
    });
  };
  const Written written = stream();
  return conclude(step, written, /*blocked=*/written.took, stream);
}

std::optional<WorkFailure> Checkpointer::await_write() {
  InFlight& flight = in_flight_.value();
  const bool writes = ranks_.rank() == 0;
  const std::optional<WorkFailure> failure =
      conclude(flight.contents.step, writes ? flight.written.get() : Written(), flight.blocked,
               [&] { return writes ? write_snapshot(flight, {}) : Written(); });
  in_flight_.reset();
  return failure;
}

// It may be too late for that, and the checkpoint is then reported like any other.
void Checkpointer::give_up_write() {
  InFlight& flight = in_flight_.value();
  flight.writer.request_stop();
  Written written;
  try {
    if (ranks_.rank() == 0) written = flight.written.get();
  } catch (const Stopped&) {
    written.failure.emplace();
  }
  if (from_first_rank(ranks_, !written.failure)) {
    report_saved(flight.contents.step, written, flight.blocked);
  }
  in_flight_.reset();
}

std::optional<WorkFailure> Checkpointer::conclude(int64_t step, Written written, Seconds blocked,
                                                  const std::function<Written()>& write_again) {
  std::optional<WorkFailure> failure = share_failure(ranks_, written.failure);
  if (failure && failure->disk_is_full && make_room_in(task_.checkpoint_dir)) {
    const Seconds lost = written.took;
    written = write_again();
    blocked += written.took;
    written.took += lost;
    failure = share_failure(ranks_, written.failure);
  }
  if (failure && failure->kind == ErrorKind::kDiverged) failure->raise();
  if (!failure) report_saved(step, written, blocked);
  return failure;
}

void Checkpointer::report_saved(int64_t step, const Written& written, Seconds blocked) {
  saved_step_ = step;
  schedule_.note_success(written.took, Clock::now());
  if (written.unpruned) {
    note(fmt::format("An older checkpoint could not be removed: {}.", written.unpruned->message));
  }
  v1::Progress progress;
  *progress.mutable_saved() = progress_after(written.took);
  progress.mutable_saved()->set_blocked_seconds(blocked.count());
  if (ranks_.rank() == 0) progress_(progress);
}

Checkpointer::Written Checkpointer::write_snapshot(const InFlight& flight,
                                                   const std::stop_token& stop) const {
  return write(flight.contents, [&](StatePart part, const StateSink& sink) {
    snapshot_->export_part(part, [&](const std::string& name, std::span<const float> piece) {
      if (stop.stop_requested()) throw Stopped();
      sink(name, piece);
    });
  });
}

Checkpointer::Written Checkpointer::write(const CheckpointContents& contents,
                                          const StateExport& tensors) const {
  const Clock::time_point start = Clock::now();
  const auto prune = [&] {
    FirstRankWork on_disk(ranks_);
    on_disk([&] { prune_checkpoints(task_.checkpoint_dir, schedule_.policy().keep); });
    return on_disk.failure();
  };
  prune();  // An earlier save may have failed before it had tidied up.
  Written written{.failure = write_checkpoint(task_, trainer_, contents, tensors)};
  if (!written.failure) written.unpruned = prune();
  written.took = Clock::now() - start;
  return written;
}

std::string Checkpointer::fallback() const {
  if (saved_step_ == 0) return "the job starts from the beginning";
  return fmt::format("the job resumes from step {}", saved_step_);
}

void Checkpointer::note(const std::string& text) const {
  if (ranks_.rank() == 0) progress_(progress_note(text));
}

v1::CheckpointProgress Checkpointer::progress_after(Seconds took) const {
  v1::CheckpointProgress progress;
  progress.set_step(saved_step_);
  progress.set_total_steps(total_steps_);
  progress.set_seconds(took.count());
  return progress;
}

}  // namespace berth
