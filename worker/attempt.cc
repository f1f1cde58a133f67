#include "worker/attempt.h"

#include <optional>

#include "common/disk.h"
#include "common/failure.h"
#include "common/text.h"
#include "launch/launch_memory.h"
#include "launch/rank_group.h"
#include "worker/checkpoint_uploader.h"
#include "worker/job_files.h"
#include "worker/outbox.h"

namespace berth {
namespace {

// Longer than the usual lease.
constexpr std::chrono::seconds kTimeForTheCause{20};

v1::ReportAttemptRequest report_heading(const WorkerContext& context, const v1::AttemptId& id) {
  v1::ReportAttemptRequest heading;
  *heading.mutable_attempt() = id;
  heading.set_worker_id(context.worker_id);
  return heading;
}

// A worker beside the server may reach it over loopback, as when its name is 127.0.1.1, and ranks
// elsewhere could not connect to that.
std::string address_for(const WorkerContext& context, const v1::Assignment& assignment) {
  const Address own{.host = own_address(context)};
  if (!own.is_local() || !context.advertised_address.empty() || assignment.peer_address().empty()) {
    return own.host;
  }
  return own_address_towards(
      {.host = assignment.peer_address(), .port = context.client.address().port});
}

v1::Symptom symptom_of(const std::exception& error) {
  if (dynamic_cast<const LostTouch*>(&error) != nullptr) return v1::SYMPTOM_LOST_TOUCH;
  return dynamic_cast<const RankCrashed*>(&error) != nullptr ? v1::SYMPTOM_CRASH
                                                             : v1::SYMPTOM_UNSPECIFIED;
}

}  // namespace

std::string own_address(const WorkerContext& context) {
  return context.advertised_address.empty() ? own_address_towards(context.client.address())
                                            : context.advertised_address;
}

// All that an attempt does, on its thread.
class Attempt::Work final : private RendezvousTable {
 public:
  Work(const WorkerContext& context, const Attempt& attempt)
      : context_(context),
        assignment_(attempt.assignment_),
        has_first_rank_(assignment_.ranks(0) == 0),
        halt_(attempt.halt_.get_token()),
        abandon_(attempt.abandon_.get_token()),
        outbox_(context.client, report_heading(context, attempt.id()),
                fmt::format("worker {} on {}", context.worker_id, context.machine), context.log) {}

  // Throws Stopped if the attempt is abandoned.
  void run() {
    outbox_.remark(fmt::format("starts {} rank(s) here", assignment_.ranks_size()));
    try {
      carry_out();
    } catch (const LostTouch& complaint) {
      await_the_cause(complaint);
      report_failure(complaint, symptom_of(complaint));
    } catch (const ShortOfMemory& lack) {
      report_shortage(lack.shortage());
    } catch (const std::exception& error) {
      if (abandon_.stop_requested()) throw Stopped();
      if (is_disk_full(error) || (!ranks_ && kind_of(error) == ErrorKind::kDoesNotFit)) {
        return report_disk_shortage(error);
      }
      report_failure(whose_fault(error), symptom_of(error));
    }
  }

 private:
  // The server has read the job's files, so only the ranks can find fault with it, or the server if
  // it has lost one. And what the ranks say is worth nothing if the files were spoilt under them.
  Error whose_fault(const std::exception& error) const {
    const ErrorKind kind = kind_of(error);
    if (!ranks_ || ranks_ended_well_) {
      const bool is_lost = dynamic_cast<const NotFound*>(&error) != nullptr;
      return {is_lost ? kind : ErrorKind::kSystem, error.what()};
    }
    const bool blames_the_job = kind == ErrorKind::kBadInput || kind == ErrorKind::kDiverged ||
                                kind == ErrorKind::kInternal ||
                                symptom_of(error) == v1::SYMPTOM_CRASH;
    const std::string spoilt = blames_the_job ? spoilt_input(order_) : "";
    if (spoilt.empty()) return {kind, error.what()};
    return {ErrorKind::kSystem,
            fmt::format("{} was removed or damaged on {} while the job ran ({})", spoilt,
                        context_.machine, error.what())};
  }

  void carry_out() {
    if (const auto result =
            has_first_rank_ ? context_.checkpoints.result_of(job_id()) : std::nullopt) {
      outbox_.note("An earlier attempt finished the job, whose result is now sent to the server.");
      return report_success(*result);
    }
    // Until rank 0 has trained for a step there is nothing to save, so a halt need not wait.
    std::stop_source give_up;
    const std::stop_callback on_abandon(abandon_, [&] { give_up.request_stop(); });
    const std::stop_callback on_halt(halt_, [&] {
      if (has_first_rank_ && !has_stepped_) give_up.request_stop();
    });
    bool finished = false;
    try {
      order_ = prepare(context_.client.until(give_up.get_token()));
      finished = train(give_up.get_token());
      ranks_ended_well_ = true;
    } catch (const Stopped&) {
      if (abandon_.stop_requested()) throw;
    }
    if (!has_first_rank_) return outbox_.flush(abandon_);
    if (!finished) return report_halt();
    if (uploader_) uploader_->cancel();
    report_success(context_.checkpoints.keep_result(job_id(), order_.output_dir()));
  }

  v1::RankOrder prepare(const Client& client) {
    ArtifactStore& cache = context_.cache;
    // A full disk is better found now than after training. Kept checkpoints can give way.
    require_disk_room(cache.scratch(),
                      disk_bytes_for(assignment_, cache) - context_.checkpoints.bytes_of(job_id()));
    fetch_inputs(assignment_, cache, client, outbox_);
    folder_.emplace(cache.scratch(), "attempt-");
    v1::RankOrder order = lay_out_folders(assignment_, cache, folder_->path());
    order.set_host(address_for(context_, assignment_));
    order.set_stops_at_once(true);
    if (!trains()) order.clear_description_dir();
    if (has_first_rank_ && trains()) {
      KeptCheckpoints::Place place = context_.checkpoints.prepare(assignment_, client, outbox_);
      order.set_checkpoint_dir(place.folder);
      uploader_.emplace(std::move(place), order.description_dir(), context_.client, outbox_);
    }
    return order;
  }

  // Returns whether the job is finished.
  bool train(const std::stop_token& give_up) {
    if (give_up.stop_requested()) throw Stopped();
    RankGroup& ranks = ranks_.emplace(
        order_, static_cast<RendezvousTable&>(*this),
        RankGroupOptions{
            .place = " on " + context_.machine,
            .timeout = context_.rank_timeout,
            .on_start = std::bind_front(&Work::let_device, this),
            .on_progress = [this](const v1::Progress& progress) { take(progress); },
            .on_output = [this](const auto& rank, auto line) { pass_on(rank, line); }});
    const std::stop_callback on_halt(halt_, [&] { ranks.ask_to_stop(); });
    return ranks.run(give_up);
  }

  std::shared_ptr<void> let_device(int index, pid_t pid) const {
    const v1::DevicePlan& plan = assignment_.plan().devices(assignment_.ranks(index));
    return context_.meter.let(assignment_.devices(index),
                              {.job_id = job_id(),
                               .planned_bytes = plan.planned_bytes(),
                               .reserve_bytes = plan.device().reserve_bytes(),
                               .pid = pid});
  }

  void put(const std::string& key, const std::string& value, const std::stop_token& stop) override {
    v1::PutRendezvousRequest request;
    *request.mutable_attempt() = assignment_.attempt();
    request.set_key(key);
    request.set_value(value);
    outbox_.insist("reach the other ranks", stop,
                   [&] { context_.client.until(stop).put_rendezvous(request); });
  }

  std::optional<std::string> get(const std::string& key, const std::stop_token& stop) override {
    v1::GetRendezvousRequest request;
    *request.mutable_attempt() = assignment_.attempt();
    request.set_key(key);
    v1::GetRendezvousResponse answer;
    outbox_.insist("reach the other ranks", stop,
                   [&] { answer = context_.client.until(stop).get_rendezvous(request); });
    return answer.has_value() ? std::optional(answer.value()) : std::nullopt;
  }

  void take(const v1::Progress& progress) {
    if (progress.has_step() && trains()) has_stepped_ = true;
    if (progress.has_note()) return outbox_.note(progress.note());
    outbox_.add_progress(progress);
    if (uploader_ && progress.has_saved()) uploader_->offer(progress.saved().step());
    // That one may never have been uploaded.
    if (uploader_ && progress.has_resumed()) uploader_->offer(progress.resumed().step());
  }

  void pass_on(const std::string& rank, std::string_view line) {
    context_.log({.text = fmt::format("job {} {}: {}", job_id(), rank, printable(line)),
                  .job_id = job_id(),
                  .attempt = assignment_.attempt().number()});
    outbox_.add_line(rank, line);
  }

  void report_success(const KeptCheckpoints::Result& result) {
    v1::ReportAttemptRequest report = outbox_.new_report();
    *report.mutable_success() = result.files;
    std::vector<Parcel> parcels;
    for (const v1::Artifact& file : result.files.outputs())
      parcels.push_back({file, result.folder / file.name()});
    outbox_.remark("has finished");
    outbox_.flush(abandon_);
    try {
      outbox_.insist("upload the result", abandon_,
                     [&] { deliver(context_.client.until(abandon_), parcels, report); });
    } catch (const NotFound&) {
      return;  // The attempt had ended already.
    } catch (const Error& error) {
      fail(ErrorKind::kSystem, "the server refused the result: {}", error.what());
    }
  }

  void report_halt() {
    if (uploader_) uploader_->finish(abandon_);
    v1::ReportAttemptRequest report = outbox_.new_report();
    report.mutable_halted();
    conclude(report, "has halted");
  }

  // Another worker will name the cause, or else the coordinator will find that one lost, and cannot
  // start the job again before then. Either ends the attempt. Uploads go on in the meantime.
  void await_the_cause(const LostTouch& complaint) {
    if (assignment_.ranks_size() == assignment_.plan().devices_size()) return;
    // The coordinator does not end a halting attempt for the loss of a worker without rank 0.
    if (halt_.stop_requested()) return;
    outbox_.remark(complaint.what(), LogLevel::kWarning);
    sleep_or_stop(kTimeForTheCause, abandon_);
  }

  void report_failure(const Error& error, v1::Symptom symptom) {
    if (uploader_) uploader_->cancel();
    v1::ReportAttemptRequest report = outbox_.new_report();
    *report.mutable_failure() = to_failure(error);
    report.set_symptom(symptom);
    conclude(report, fmt::format("has failed: {}", error.what()));
  }

  // A job that is too large for this disk must not keep smaller ones off it, so it takes its
  // checkpoints away. Only a disk that would take no job at all puts the worker out of use.
  void report_disk_shortage(const std::exception& error) {
    int64_t stored = assignment_.checkpoints().empty() ? 0 : assignment_.checkpoints(0).step();
    if (uploader_) stored = std::max(stored, uploader_->finish(abandon_));
    context_.checkpoints.discard_before(job_id(), stored + 1);
    v1::Shortage shortage;
    shortage.set_disk(true);
    shortage.set_message(printable(error.what()));
    const int64_t least = output_disk_bytes(assignment_, /*rank=*/1);
    if (!ranks_ && !folder_ && free_disk_bytes(context_.cache.scratch()) < least) {
      shortage.add_pools()->set_device(
          assignment_.plan().devices(assignment_.ranks(0)).device().name());
    }
    report_shortage(shortage);
  }

  void report_shortage(const v1::Shortage& shortage) {
    if (uploader_) uploader_->cancel();
    v1::ReportAttemptRequest report = outbox_.new_report();
    *report.mutable_shortage() = shortage;
    conclude(report, "lacks room: " + shortage.message());
  }

  // The coordinator takes nothing from an attempt after its last report.
  void conclude(const v1::ReportAttemptRequest& report, const std::string& remark) {
    const bool is_a_setback = report.has_failure() || report.has_shortage();
    outbox_.remark(remark, is_a_setback ? LogLevel::kWarning : LogLevel::kInfo);
    outbox_.flush(abandon_);
    try {
      outbox_.insist("report the attempt's end", abandon_,
                     [&] { context_.client.until(abandon_).report(report); });
    } catch (const NotFound&) {
      return;  // It had ended already.
    }
  }

  bool trains() const { return assignment_.job().purpose() == v1::PURPOSE_TRAIN; }
  const std::string& job_id() const { return assignment_.attempt().job_id(); }

  const WorkerContext& context_;
  const v1::Assignment& assignment_;
  const bool has_first_rank_;
  const std::stop_token halt_;
  const std::stop_token abandon_;
  std::atomic<bool> has_stepped_ = false;
  bool ranks_ended_well_ = false;
  v1::RankOrder order_;  // Once the attempt is prepared.
  // Each of these uses those before it.
  Outbox outbox_;
  std::optional<TempDir> folder_;
  std::optional<CheckpointUploader> uploader_;
  std::optional<RankGroup> ranks_;
};

Attempt::Attempt(const WorkerContext& context, v1::Assignment assignment)
    : assignment_(std::move(assignment)), thread_([this, &context] {
        try {
          Work(context, *this).run();
        } catch (const std::exception& error) {
          context.log(is_abandoned() ? about_attempt(id(), "is over", LogLevel::kInfo)
                                     : about_attempt(id(), error.what(), LogLevel::kError));
        }
        is_gone_ = true;
      }) {}

}  // namespace berth
