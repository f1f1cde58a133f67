#include "launch/train_run.h"

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "common/disk.h"
#include "common/failure.h"
#include "common/text.h"
#include "engine/hf/folder.h"
#include "engine/job/cadence.h"
#include "engine/job/record.h"
#include "engine/plan/planner.h"
#include "engine/train/checkpoint/store.h"
#include "launch/interruption.h"

namespace berth {
namespace {

// Not plain "checkpoints", which a user may well have for something else.
constexpr const char* kCheckpointsFolder = "berth-checkpoints";
// An empty file among checkpoints whose job has finished. Without it, checkpoints beside a result
// belong to a job that is on its way to replacing that result.
constexpr const char* kFinishedMark = "finished";
constexpr const char* kResultPrefix = ".berth-result-";

fs::path output_path(const v1::JobSpec& spec, const fs::path& job_file) {
  return spec.output_dir().empty() ? job_file.parent_path() / "out" : fs::path(spec.output_dir());
}

bool is_in_memory(const fs::path& folder) {
  struct statfs file_system {};
  return ::statfs(folder.c_str(), &file_system) == 0 && file_system.f_type == TMPFS_MAGIC;
}

StoredRun run_of_report(const nlohmann::ordered_json& report) {
  StoredRun run{.record = report["job"].dump()};
  if (const auto version = report.find("berth_version");
      version != report.end() && version->is_string()) {
    run.berth_version = version->get<std::string>();
  }
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (!JsonStringToMessage(report["plan"].dump(), &run.plan, options).ok()) run.plan.Clear();
  return run;
}

[[noreturn]] void refuse_other_job(const fs::path& folder, const std::string& what,
                                   const std::vector<std::string>& differences) {
  bad_input("{} holds {}: {}. Choose another output_dir, or pass --overwrite", folder.string(),
            what, fmt::join(differences, "; "));
}

}  // namespace

std::stop_token TrainRequest::stop() const {
  return time_limit ? stop_on_signals_or_after(*time_limit) : stop_on_signals();
}

StoppedWithCheckpoint::StoppedWithCheckpoint(Checkpoint checkpoint)
    : std::runtime_error(fmt::format("stopped with a checkpoint of step {} of {} in {}; run the "
                                     "same command again to carry on",
                                     checkpoint.step, checkpoint.total_steps,
                                     checkpoint.folder.parent_path().string())),
      checkpoint_(std::move(checkpoint)) {}

TrainRun::TrainRun(const TrainRequest& request, LaunchView& view)
    : request_(request),
      view_(view),
      draft_(request.job_file, request.job_flags),
      output_(output_path(draft_.written(), request.job_file), request.overwrite) {
  if (!take_up_migrated_run()) open(draft_.resolve());
  if (finished_) {
    view_.say("This job has already finished; pass --overwrite to train it again.");
    return;
  }
  output_.protect(request.job_file);
  for (const auto& [artifact, file] : inputs_.files) {
    output_.protect(file);
    // The checkpoints' folder may be a link to a larger disk.
    const fs::path within =
        fs::weakly_canonical(file).lexically_relative(fs::weakly_canonical(checkpoints()));
    if (!within.empty() && *within.begin() != "..") {
      bad_input("this job's checkpoints would replace its input {}; choose another output_dir",
                file.string());
    }
  }
}

// The token files and the new model are seldom more than twice the inputs: ids take four bytes, and
// weights are widened. A checkpoint is the weights, AdamW's two moments and any best weights.
Machine TrainRun::machine() const {
  Machine machine;
  const int64_t checkpoints_at_once = int64_t{save_policy(job_.spec, /*total_steps=*/1).keep} + 1;
  const int copies =
      (job_.spec.optim() == "adafactor" ? 1 : 3) + (job_.spec.load_best_model_at_end() ? 1 : 0);
  for (const auto& [artifact, file] : inputs_.files) {
    if (is_in_memory(fs::temp_directory_path())) {
      machine.host.memory_bytes -= 2 * artifact.size_bytes();
    }
    if (holds_tensors(artifact.name()) && is_in_memory(output_.path())) {
      machine.host.memory_bytes -= copies * checkpoints_at_once * artifact.size_bytes();
    }
  }
  return machine;
}

// Returns false if the folder holds no run of an earlier release, or one that --overwrite gives up.
bool TrainRun::take_up_migrated_run() {
  const auto [result, checkpoint] = holdings();
  if (!checkpoint && !result) return false;
  migration_ = migration_of(checkpoint ? checkpoint->run() : *result, draft_.written());
  if (!migration_) return false;
  const std::string notice =
      fmt::format("berth {} began the run in {}, so the job is read with {}.", migration_->began_in,
                  output_.path().string(), describe_keys(*migration_));
  if (!request_.overwrite) view_.say(printable(notice));
  try {
    open(draft_.resolve(*migration_));
  } catch (const Error& error) {
    if (!request_.overwrite || error.kind() != ErrorKind::kBadInput) throw;
  }
  if (!resumes_ && !finished_) migration_.reset();
  if (migration_ && request_.overwrite) view_.say(printable(notice));
  return migration_.has_value();
}

void TrainRun::open(const v1::JobSpec& spec) {
  job_ = request_.locate(spec);
  if (migration_) job_.began_in = migration_->began_in;
  inputs_ = hash_inputs(job_);
  stop_on_signals();  // From here on there is something to clean up.
  if (!lock_) lock_.emplace(output_.path());
  examine_folder();
}

TrainRun::Holdings TrainRun::holdings() const {
  Holdings held;
  const std::optional<nlohmann::ordered_json> report = output_.report();
  if (report && !request_.overwrite) held.result = run_of_report(*report);
  held.checkpoint = newest_checkpoint(checkpoints());
  if (report && fs::exists(checkpoints() / kFinishedMark)) held.checkpoint.reset();
  return held;
}

void TrainRun::examine_folder() {
  const auto [result, checkpoint] = holdings();
  if (!checkpoint && !result) return;

  const v1::PreparedJob prepared = prepare_locally(job_);
  const InputHashes hashes = hashes_by_name(inputs_);
  const std::string wanted = job_record(prepared.job(), hashes);
  const auto differences_from = [&](const StoredRun& stored) {
    return run_differences(migration_ ? migrated(stored, hashes) : stored, wanted, prepared.data());
  };
  std::vector<std::string> from_report;
  if (result) {
    from_report =
        migration_ ? differences_from(*result) : record_differences(result->record, wanted);
  }
  finished_ = result && from_report.empty() && output_.is_complete();
  if (finished_) return;

  if (checkpoint) {
    const std::vector<std::string> from_checkpoint = differences_from(checkpoint->run());
    if (from_checkpoint.empty()) {
      if (request_.overwrite && holds_only_damaged(checkpoints())) return;
      resumes_ = true;
      // A job has checkpoints beside a result only if it began with --overwrite.
      if (output_.report()) output_.allow_overwrite();
    } else if (!request_.overwrite) {
      refuse_other_job(output_.path(),
                       fmt::format("a different job, stopped at step {} of {}", checkpoint->step,
                                   checkpoint->total_steps),
                       from_checkpoint);
    }
    return;
  }
  if (!from_report.empty()) refuse_other_job(output_.path(), "a different job", from_report);
  bad_input("{} holds this job's report but not its model; pass --overwrite to train it again",
            output_.path().string());
}

v1::Plan TrainRun::plan(const v1::PreparedJob& job, std::span<const v1::Device> devices) const {
  const std::optional<Checkpoint> checkpoint = own_checkpoint();
  v1::Plan plan =
      checkpoint ? plan_resumed_job(job, devices, checkpoint->plan) : plan_job(job, devices);
  if (!plan.fits()) throw Refused(with_sample(std::move(plan), job));
  return plan;
}

void TrainRun::accept(const v1::Plan& plan) {
  // The lock shows that these are what a killed run left.
  for (const auto& entry : fs::directory_iterator(output_.path())) {
    if (entry.path().filename().string().starts_with(kResultPrefix)) fs::remove_all(entry.path());
  }
  if (has_room_for_checkpoints(plan)) checkpoint_dir_ = checkpoints();
  if (!resumes_ && request_.overwrite) remove_checkpoints(checkpoints());
  fs::remove(checkpoints() / kFinishedMark);
  result_dir_.emplace(output_.path(), kResultPrefix);
}

// Throws if there is no room for the result, or for checkpoints that the user counts on.
bool TrainRun::has_room_for_checkpoints(const v1::Plan& plan) const {
  // The checkpoints that are there now are either removed or among those counted.
  const int64_t result = plan.parameters() * int64_t{sizeof(float)};
  const int64_t held = bytes_in_folder(checkpoints());
  output_.require_room(result - held);
  const std::string lack = lack_of_room_for_checkpoints(
      output_.path(), checkpoint_disk_bytes(job_.spec, plan), result - held);
  if (lack.empty()) return true;
  if (job_.spec.save_steps() > 0 || request_.time_limit || resumes_) {
    fail(ErrorKind::kDoesNotFit,
         "{}; make room, lower save_total_limit or choose another output_dir", lack);
  }
  view_.say(fmt::format("This run keeps no checkpoints, and cannot be resumed: {}.", lack));
  return false;
}

void TrainRun::publish() {
  output_.adopt(result_dir());
  if (job_.spec.save_steps() > 0 && newest_checkpoint(checkpoints())) {
    write_file(checkpoints() / kFinishedMark, "");
    view_.say(fmt::format("The last checkpoints are kept in {}", checkpoints().string()));
  } else {
    remove_checkpoints(checkpoints());
  }
}

void TrainRun::throw_stop() const {
  std::optional<Checkpoint> checkpoint = own_checkpoint();
  if (!checkpoint) throw Stopped();
  throw StoppedWithCheckpoint(std::move(*checkpoint));
}

// Before accept(), the checkpoints may be another job's.
std::optional<Checkpoint> TrainRun::own_checkpoint() const {
  if (!resumes_ && checkpoint_dir_.empty()) return std::nullopt;
  return newest_checkpoint(checkpoints());
}

fs::path TrainRun::checkpoints() const { return output_.path() / kCheckpointsFolder; }

}  // namespace berth
