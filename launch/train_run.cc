#include "launch/train_run.h"

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/disk.h"
#include "common/failure.h"
#include "common/job_data.h"
#include "common/text.h"
#include "engine/hf/folder.h"
#include "engine/job/cadence.h"
#include "engine/job/record.h"
#include "engine/plan/planner.h"
#include "engine/train/checkpoint/store.h"
#include "launch/interruption.h"
#include "launch/result_files.h"

namespace berth {
namespace {

// An empty file among checkpoints whose job has finished. Without it, checkpoints beside a result
// belong to a job that is on its way to replacing that result.
constexpr const char* kFinishedMark = "finished";

bool is_in_memory(const fs::path& folder) {
  struct statfs file_system{};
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

bool requires_checkpoints(const v1::JobSpec& job) {
  return save_policy(job, /*total_steps=*/1).is_required;
}

}  // namespace

fs::path output_path(const v1::JobSpec& spec, const fs::path& job_file) {
  return spec.output_dir().empty() ? job_file.parent_path() / "out" : fs::path(spec.output_dir());
}

std::string check_room_for_checkpoints(const fs::path& folder, const v1::JobSpec& job,
                                       const v1::Plan& plan, int64_t other_bytes) {
  std::string lack =
      lack_of_room_for_checkpoints(folder, checkpoint_disk_bytes(job, plan), other_bytes);
  if (lack.empty() || !requires_checkpoints(job)) return lack;
  fail(ErrorKind::kDoesNotFit,
       "{}. Make room, lower save_total_limit, use another disk, or set `require_checkpoints: "
       "false` to train without them",
       lack);
}

std::stop_token TrainRequest::stop() const {
  return time_limit ? stop_on_signals_or_after(*time_limit) : stop_on_signals();
}

StoppedWithCheckpoint::StoppedWithCheckpoint(Checkpoint checkpoint)
    : StoppedForNow(fmt::format("stopped with a checkpoint of step {} of {} in {}; run the "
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
    if (lock_->failure().empty()) {
      remove_leftovers();
      remove_spent_checkpoints();
      output_.tidy();
    }
    view_.say("This job has already finished; pass --overwrite to train it again.");
    return;
  }
  require_lock();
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

// A job that has left nothing to carry on from has no more claim on the folder's result.
TrainRun::~TrainRun() {
  if (!staged_) return;
  staged_.reset();
  try {
    if (!holdings().checkpoint && leftovers_in(output_.path()).empty()) output_.unmark_result();
  } catch (const std::exception&) {
    return;  // The mark is harmless, and the run has its own failure to tell.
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
    if (is_in_memory(temp_root())) {
      machine.host.memory_bytes -= 2 * artifact.size_bytes();
    }
    if (holds_tensors(artifact.name()) && is_in_memory(output_.path())) {
      machine.host.memory_bytes -= (copies * checkpoints_at_once + 1) * artifact.size_bytes();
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
  const std::optional<Unpublished> unpublished = find_unpublished();
  if (!checkpoint && !result && !unpublished) return;

  const v1::PreparedJob prepared = prepare_locally(job_);
  const InputHashes hashes = hashes_by_name(inputs_);
  const std::string wanted = job_record(prepared.job(), hashes);
  const auto differences_from = [&](const StoredRun& stored) {
    return run_differences(migration_ ? migrated(stored, hashes) : stored, wanted, prepared.data());
  };
  const auto differences_from_finished = [&](const StoredRun& stored) {
    return migration_ ? differences_from(stored) : record_differences(stored.record, wanted);
  };
  if (unpublished) {
    const std::vector<std::string> differences = differences_from_finished(unpublished->run);
    if (differences.empty()) return take_up(*unpublished);
    if (!request_.overwrite) {
      refuse_other_job(unpublished->folder, "the finished model of a different job", differences);
    }
  }
  std::vector<std::string> from_report;
  std::string damage;
  if (result) {
    from_report = differences_from_finished(*result);
    if (from_report.empty()) damage = damage_to_result(output_.path(), output_.report().value());
    finished_ = from_report.empty() && damage.empty();
    if (finished_) return;
  }

  if (checkpoint) {
    const std::vector<std::string> from_checkpoint = differences_from(checkpoint->run());
    if (from_checkpoint.empty()) {
      if (request_.overwrite && holds_only_damaged(checkpoints())) return;
      claim_folder(fmt::format("checkpoint of step {}", checkpoint->step));
      resumes_ = true;
    } else if (!request_.overwrite) {
      refuse_other_job(output_.path(),
                       fmt::format("a different job, stopped at step {} of {}", checkpoint->step,
                                   checkpoint->total_steps),
                       from_checkpoint);
    }
    return;
  }
  if (!from_report.empty()) refuse_other_job(output_.path(), "a different job", from_report);
  if (damage.empty()) return;
  bad_input("{} holds this job's result, but {}; pass --overwrite to train it again",
            output_.path().string(), damage);
}

std::optional<TrainRun::Unpublished> TrainRun::find_unpublished() const {
  for (const Leftover& leftover : leftovers_in(output_.path())) {
    const std::optional<fs::path> folder = leftover.finished_result();
    const std::optional<nlohmann::ordered_json> report =
        folder ? read_report(*folder) : std::nullopt;
    if (report && report != output_.report()) {
      return Unpublished{leftover, *folder, run_of_report(*report)};
    }
  }
  return std::nullopt;
}

// A result may have been fetched or copied into the folder since this job last ran.
void TrainRun::claim_folder(const std::string& own_work) {
  if (output_.claim()) return;
  bad_input("{} holds another result besides this job's {}. Move that result, or pass --overwrite",
            output_.path().string(), own_work);
}

void TrainRun::take_up(const Unpublished& unpublished) {
  claim_folder(fmt::format("finished model, which is in {}", unpublished.folder.string()));
  view_.say(fmt::format("An earlier run finished training. Its model is taken from {}.",
                        unpublished.folder.string()));
  staged_.emplace(output_.path());
  publish(unpublished.folder);
  unpublished.leftover.remove();
  finished_ = true;
}

void TrainRun::require_lock() const {
  if (lock_->failure().empty()) return;
  const std::string danger = fmt::format(
      "{} cannot be locked ({}), so a second run there could remove this one's checkpoints",
      output_.path().string(), lock_->failure());
  if (requires_checkpoints(job_.spec)) {
    bad_input("{}. Choose another output_dir, or set `require_checkpoints: false` to take the risk",
              danger);
  }
  view_.say(danger + ".");
}

v1::Plan TrainRun::plan(const v1::PreparedJob& job, std::span<const v1::Device> devices) const {
  const std::optional<Checkpoint> checkpoint = own_checkpoint();
  v1::Plan plan =
      checkpoint ? plan_resumed_job(job, devices, checkpoint->plan) : plan_job(job, devices);
  if (!plan.fits()) throw Refused(with_sample(std::move(plan), job));
  return plan;
}

void TrainRun::accept(const v1::PreparedJob& job, const v1::Plan& plan) {
  if (job.job().lora_r() > 0) output_.require_place_for_adapter();
  if (job.job().save_predictions()) output_.require_place_for(predictions_file_name(job.job()));
  // Unless one is a finished model, which only an accepted job may cost.
  if (!find_unpublished()) remove_leftovers();
  if (has_room_for_checkpoints(job, plan)) checkpoint_dir_ = checkpoints();
  remove_leftovers();
  if (!resumes_ && request_.overwrite) remove_checkpoints(checkpoints());
  fs::remove(checkpoints() / kFinishedMark);
  staged_.emplace(output_.path());
  output_.mark_result_replaceable();
  request_.on_accepted(job_.spec, inputs());
}

// Throws if there is no room for the result, or for checkpoints that the job requires.
bool TrainRun::has_room_for_checkpoints(const v1::PreparedJob& job, const v1::Plan& plan) const {
  // The checkpoints that are there now are either removed or among those counted.
  const int64_t result = result_size(job, plan, job_.files.model_dir).total();
  const int64_t held = bytes_in_folder(checkpoints());
  output_.require_room(resumes_ ? result : result - held);
  // Unless it is an adapter, each checkpoint shares one copy of any frozen weights.
  const int64_t frozen = plan.adapter_parameters() == 0 ? plan.frozen_parameters() : 0;
  const std::string lack = check_room_for_checkpoints(
      output_.path(), job_.spec, plan, result - held + frozen * int64_t{sizeof(float)});
  if (lack.empty()) return true;
  const bool tries = job_.spec.save_steps() > 0 || request_.time_limit || resumes_;
  view_.say(tries ? fmt::format("This run may fail to save itself: {}.", lack)
                  : fmt::format("This run keeps no checkpoints, and cannot be resumed: {}.", lack));
  return tries;
}

void TrainRun::publish(const fs::path& finished) {
  bool is_gathered = false;
  try {
    staged_->gather(finished);
    is_gathered = true;
    if (fs::is_directory(checkpoints())) write_file(checkpoints() / kFinishedMark, "");
    output_.adopt(staged_->path());
  } catch (const std::exception& error) {
    if (is_gathered && !fs::exists(staged_->path())) {
      staged_->discard();  // It has been moved to where the message says.
      throw;
    }
    fail(ErrorKind::kSystem,
         "training has finished, but {} cannot take the model: {}. It is safe in {}. {} and run "
         "the same command again, which will not train again",
         output_.path().string(), error.what(), finished.string(),
         is_disk_full(error) ? "Make room on that disk" : "Mend that");
  }
  staged_->discard();
  remove_spent_checkpoints();
  if (newest_checkpoint(checkpoints())) {
    view_.say(fmt::format("The last checkpoints are kept in {}", checkpoints().string()));
  }
  staged_.reset();
}

// Only the lock shows that these are not another run's.
void TrainRun::remove_leftovers() const {
  if (!lock_->failure().empty()) return;
  for (const Leftover& leftover : leftovers_in(output_.path())) leftover.remove();
}

// The mark goes last, so that the next run carries on with this after a kill.
void TrainRun::remove_spent_checkpoints() const {
  if (fs::exists(checkpoints() / kFinishedMark)) {
    const bool are_wanted = output_.report().value()["job"].contains("save_steps");
    if (are_wanted && newest_checkpoint(checkpoints())) return;
    remove_checkpoints(checkpoints());
    fs::remove(checkpoints() / kFinishedMark);
  }
  ::rmdir(checkpoints().c_str());  // It fails, as it should, unless that is an empty folder.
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
