#ifndef BERTH_CLI_TRAIN_RUN_H_
#define BERTH_CLI_TRAIN_RUN_H_

#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>

#include "cli/commands.h"
#include "cli/folder_lock.h"
#include "cli/job_inputs.h"
#include "cli/output_dir.h"
#include "engine/devices/devices.h"

namespace berth {

// Ends the command with code 75: the job is unfinished, and running it again carries on.
class StoppedWithCheckpoint : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// For RankTask::stop: requested by the first signal, or once --time-limit has passed.
std::stop_token stop_on_signals_or_time(const Arguments& arguments);

// One `berth train` as its output folder and its user see it, whoever runs the ranks. Under mpirun
// it belongs to the leader alone. The calls come in this order:
//
//   TrainRun run(arguments);
//   if (!run.is_finished()) {
//     plan, as a resumed job if there is a previous_plan()
//     run.accept(plan);
//     train, with checkpoint_dir(); if the ranks stop early, run.report_stop()
//     run.publish();
//   }
//   run.report_result();
//
// Until accept(), destroying it leaves the folder as it was found, or absent.
class TrainRun {
 public:
  // Reads the job, finds and hashes its files, locks the folder and sees what it holds. Throws
  // kBadInput if it is in use, or holds a different job and --overwrite was not given.
  explicit TrainRun(const Arguments& arguments);

  const LocalJob& job() const { return job_; }
  const HashedInputs& inputs() const { return inputs_; }
  // This machine, less the memory that the run's files would take on a tmpfs.
  Machine machine() const;

  // Whether the folder holds this job's result already.
  bool is_finished() const { return finished_; }
  // That of the checkpoint from which the job carries on, if it does.
  const std::optional<v1::Plan>& previous_plan() const { return previous_plan_; }

  // Shows a plan that does not fit, and throws kDoesNotFit.
  [[noreturn]] void refuse(const v1::Plan& refusal) const;
  // Refuses the plan if it does not fit, and throws kDoesNotFit if the disk is too small. Otherwise
  // removes the checkpoints that --overwrite gave up. No rank may start before it returns.
  void accept(const v1::Plan& plan);

  // For RankTask::checkpoint_dir, after accept(). Empty if the disk has no room for checkpoints
  // that nobody asked for.
  const fs::path& checkpoint_dir() const { return checkpoint_dir_; }
  // For RankTask::output_dir, after accept(): an empty folder, hidden in the output folder.
  const fs::path& result_dir() const { return result_dir_->path(); }

  // Makes the files in result_dir() the result. Checkpoints are kept only if save_steps is set.
  void publish();

  // Says where the model is, or prints its report.
  void report_result() const;
  // Throws StoppedWithCheckpoint, saying how to carry on, or Stopped if there is no checkpoint.
  [[noreturn]] void report_stop() const;

 private:
  void examine_folder();
  bool has_room_for_checkpoints(const v1::Plan& plan) const;
  fs::path checkpoints() const;

  const Arguments& arguments_;
  const v1::JobSpec spec_;
  OutputDir output_;
  const LocalJob job_;
  const HashedInputs inputs_;
  std::optional<FolderLock> lock_;
  std::optional<TempDir> result_dir_;
  bool finished_ = false;
  std::optional<v1::Plan> previous_plan_;
  fs::path checkpoint_dir_;
};

}  // namespace berth

#endif  // BERTH_CLI_TRAIN_RUN_H_
