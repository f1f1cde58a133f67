#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>

#include "engine/devices/devices.h"
#include "engine/job/job_file.h"
#include "engine/train/checkpoint/manifest.h"
#include "engine/train/result_size.h"
#include "launch/folder_lock.h"
#include "launch/local_job.h"
#include "launch/output_dir.h"
#include "launch/staged_result.h"
#include "launch/view.h"

namespace berth {

// Not plain "checkpoints", which a user may well have for something else.
inline constexpr const char* kCheckpointsFolder = "berth-checkpoints";

// The job's output_dir, or its default.
fs::path output_path(const v1::JobSpec& spec, const fs::path& job_file);

// What `berth train` was asked for.
struct TrainRequest {
  fs::path job_file;
  JobFlags job_flags;
  std::string devices;
  std::vector<v1::Device> chosen_devices;  // In place of that list, with their links.
  std::optional<v1::Link> network;         // As the user stated it.
  std::optional<std::chrono::milliseconds> time_limit;
  bool overwrite = false;
  // Under MPI: why this process's command line makes no sense, if it does not.
  std::exception_ptr misuse;
  // Finds the job's files on this machine, or downloads them.
  std::function<LocalJob(const v1::JobSpec&)> locate;
  std::function<void(const v1::JobSpec&, const HashedInputs&)> on_accepted;

  // Requested by the first signal, or once the time limit has passed.
  std::stop_token stop() const;
};

// The job does not fit its devices.
class Refused : public Error {
 public:
  explicit Refused(v1::Plan plan)
      : Error(ErrorKind::kDoesNotFit, plan.refusal()), plan_(std::move(plan)) {}
  const v1::Plan& plan() const { return plan_; }

 private:
  v1::Plan plan_;
};

// The work is unfinished, and the same command carries on with it.
class StoppedForNow : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

class StoppedWithCheckpoint : public StoppedForNow {
 public:
  explicit StoppedWithCheckpoint(Checkpoint checkpoint);
  const Checkpoint& checkpoint() const { return checkpoint_; }

 private:
  Checkpoint checkpoint_;
};

// Whether the disk that holds `folder` can take the job's checkpoints and `other_bytes`. If not, it
// throws kDoesNotFit, or gives the reason where the job does not require checkpoints.
std::string check_room_for_checkpoints(const fs::path& folder, const v1::JobSpec& job,
                                       const v1::Plan& plan, int64_t other_bytes);

// One `berth train` as its output folder sees it, whoever runs the ranks. Under mpirun it belongs
// to the leader alone. The calls come in this order:
//
//   TrainRun run(request, view);
//   if (!run.is_finished()) {
//     run.accept(job, run.plan(job, devices));
//     train, with checkpoint_dir() and result(); if the ranks stop early, run.throw_stop()
//     run.publish();
//   }
//
// Until accept(), destroying it leaves the folder as it was found, or absent.
class TrainRun {
 public:
  // Reads the job, finds and hashes its files, locks the folder and sees what it holds. Throws
  // kBadInput if it is in use, or holds a different job and --overwrite was not given. If an
  // earlier run of this job trained to the end and could not publish, this one does so now.
  TrainRun(const TrainRequest& request, LaunchView& view);
  TrainRun(const TrainRun&) = delete;
  TrainRun& operator=(const TrainRun&) = delete;
  ~TrainRun();

  const fs::path& folder() const { return output_.path(); }
  const LocalJob& job() const { return job_; }
  const HashedInputs& inputs() const { return inputs_; }
  // Set if the job is a run that an earlier release began. job() then has these keys.
  const std::optional<Migration>& migration() const { return migration_; }
  // This machine, less the memory that the run's files would take on a tmpfs.
  Machine machine() const;

  // Whether the folder holds this job's result already.
  bool is_finished() const { return finished_; }

  // If the job has a checkpoint to carry on from, that one's plan stands as far as it can. Throws
  // Refused.
  v1::Plan plan(const v1::PreparedJob& job, std::span<const v1::Device> devices) const;
  // Throws kDoesNotFit if the disk is too small. Otherwise removes the checkpoints that --overwrite
  // gave up. No rank may start before it returns.
  void accept(const v1::PreparedJob& job, const v1::Plan& plan);

  // For RankTask::checkpoint_dir, after accept(). Empty if the disk has no room for checkpoints,
  // and the job can do without.
  const fs::path& checkpoint_dir() const { return checkpoint_dir_; }
  // After accept(). Its source() is for RankTask::output_dir.
  StagedResult& result() { return *staged_; }

  // Makes those files the result. Checkpoints are kept only if save_steps is set. If it throws, the
  // message says where the model is.
  void publish() { publish(staged_->source()); }

  // Throws StoppedWithCheckpoint, or Stopped if there is no checkpoint.
  [[noreturn]] void throw_stop() const;

 private:
  // What the folder holds that the job must be, or else may not replace.
  struct Holdings {
    std::optional<StoredRun> result;
    std::optional<Checkpoint> checkpoint;
  };
  // A finished result that never got into place.
  struct Unpublished {
    Leftover leftover;
    fs::path folder;
    StoredRun run;
  };

  bool take_up_migrated_run();
  void open(const v1::JobSpec& spec);
  Holdings holdings() const;
  void examine_folder();
  std::optional<Unpublished> find_unpublished() const;
  void take_up(const Unpublished& unpublished);
  void claim_folder(const std::string& own_work);
  void require_lock() const;
  bool has_room_for_checkpoints(const v1::PreparedJob& job, const v1::Plan& plan) const;
  void publish(const fs::path& finished);
  void remove_leftovers() const;
  void remove_spent_checkpoints() const;
  std::optional<Checkpoint> own_checkpoint() const;
  fs::path checkpoints() const;

  const TrainRequest& request_;
  LaunchView& view_;
  const JobDraft draft_;
  OutputDir output_;
  std::optional<Migration> migration_;
  LocalJob job_;
  HashedInputs inputs_;
  std::optional<FolderLock> lock_;
  std::optional<StagedResult> staged_;
  bool finished_ = false;
  bool resumes_ = false;
  fs::path checkpoint_dir_;
};

}  // namespace berth
