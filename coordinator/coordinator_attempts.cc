// What running attempts tell the coordinator, and what that means for their jobs and workers.

#include <algorithm>

#include "common/failure.h"
#include "common/text.h"
#include "coordinator/coordinator.h"

namespace berth {
namespace {

constexpr size_t kMaxFailureBytes = 8 * kKiB;

// A job whose news cannot be stored, as on a full disk, is not silent. Otherwise the watchdog would
// end every running job as soon as the store could be written again.
void store_news(JobTable& jobs, const LiveJobPtr& job, const std::function<void()>& write) {
  try {
    write();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kSystem && jobs.find_live(job->record.job().id()) == job) {
      jobs.excuse_silence(*job);
    }
    throw;
  }
}

}  // namespace

LiveJobPtr Coordinator::own_attempt(const v1::AttemptId& attempt, const Caller& caller) const {
  LiveJobPtr job = jobs_.find_running(attempt);
  const auto is_the_callers = [&](const v1::Slot& slot) {
    return caller.admin || slot.credential() == caller.credential;
  };
  if (std::ranges::none_of(job->record.slots(), is_the_callers)) {
    fail(ErrorKind::kDenied, "this worker has no part in that attempt");
  }
  return job;
}

void Coordinator::report(const v1::ReportAttemptRequest& request, const Caller& caller) {
  Lock lock(mutex_);
  require_voice(caller, request.worker_id());
  const LiveJobPtr job = own_attempt(request.attempt(), caller);
  const std::vector<int> ranks = ranks_on(job->record, request.worker_id());
  const bool from_any_rank = request.has_failure() || request.has_shortage() || request.has_logs();
  if (ranks.empty() || (!from_any_rank && ranks.front() != 0)) {
    bad_input("worker {:.64} has no rank that makes such a report", request.worker_id());
  }
  store_news(jobs_, job, [&] { take_news(job->record, request, caller); });
  const LiveJobPtr after = jobs_.find_live(request.attempt().job_id());
  if (!after || !is_running(after->record)) reschedule(lock);
}

void Coordinator::take_news(const v1::JobRecord& record, const v1::ReportAttemptRequest& request,
                            const Caller& caller) {
  switch (request.news_case()) {
    case v1::ReportAttemptRequest::kProgress:
      return jobs_.add_progress(record, request.progress());
    case v1::ReportAttemptRequest::kLogs:
      return jobs_.add_logs(record, request.worker_id(), request.logs());
    case v1::ReportAttemptRequest::kCheckpoint: {
      const v1::StoredCheckpoint& checkpoint = request.checkpoint();
      if (checkpoint.step() <= 0 || checkpoint.files().empty()) {
        bad_input("a checkpoint needs a step and files");
      }
      if (checkpoint.step() <= record.last_checkpoint()) return;  // Repeated, or late.
      files_.require_use(caller, digests_of(checkpoint));
      require_folder(artifacts_, checkpoint.files());
      require_folder(artifacts_, checkpoint.description());
      jobs_.add_checkpoint(record, checkpoint);
      // Sending the checkpoint that it resumed from shows nothing of how its ranks fare.
      if (checkpoint.step() > record.job().checkpoint_step()) prove_workers(record);
      return janitor_.redeem(caller, digests_of(checkpoint));
    }
    case v1::ReportAttemptRequest::kSuccess:
      files_.require_use(caller, digests_of(request.success().outputs()));
      require_folder(artifacts_, request.success().outputs());
      jobs_.succeed(record, request.success());
      prove_workers(record);
      return janitor_.redeem(caller, digests_of(request.success().outputs()));
    case v1::ReportAttemptRequest::kHalted:
      return jobs_.halted(record, "has halted");
    case v1::ReportAttemptRequest::kFailure:
      return take_failure(record, request);
    case v1::ReportAttemptRequest::kShortage:
      jobs_.put_back(record, request.worker_id(), request.shortage());
      return roster_.note_shortage(request.worker_id(), request.shortage());
    case v1::ReportAttemptRequest::NEWS_NOT_SET:
      bad_input("the report has no news");
  }
}

void Coordinator::take_failure(const v1::JobRecord& record,
                               const v1::ReportAttemptRequest& request) {
  Loss loss{.failure = request.failure(), .workers = {request.worker_id()}};
  loss.failure.set_message(printable_lines(loss.failure.message().substr(0, kMaxFailureBytes)));
  switch (loss.failure.kind()) {
    // The job was planned to fit, so a worker that finds no room for it has a fault of its own.
    case v1::FAILURE_KIND_DOES_NOT_FIT:
    case v1::FAILURE_KIND_SYSTEM:
      break;
    case v1::FAILURE_KIND_PEER_LOST:
      if (request.symptom() == v1::SYMPTOM_LOST_TOUCH) {
        loss.workers = workers_of(record);
      } else {
        loss.cause =
            request.symptom() == v1::SYMPTOM_CRASH ? Loss::Cause::kCrash : Loss::Cause::kDeath;
      }
      break;
    default:
      return jobs_.fail(record, loss.failure);
  }
  lose_attempt(record, std::move(loss));
}

void Coordinator::lose_attempt(const v1::JobRecord& record, Loss loss) {
  loss.workers_were_proven = std::ranges::all_of(
      loss.workers, [&](const std::string& id) { return roster_.standings().is_proven(id); });
  jobs_.lose(record, loss);
  if (is_halting(record)) return;
  for (const std::string& id : loss.workers) count_against(id, record.job());
}

void Coordinator::count_against(const std::string& worker_id, const v1::Job& job) {
  if (!roster_.standings().lose(worker_id, job)) return;
  options_.log({.text = fmt::format("worker {} is set aside: {}", worker_id,
                                    roster_.standings().why_set_aside(worker_id)),
                .level = LogLevel::kWarning,
                .worker_id = worker_id});
}

void Coordinator::prove_workers(const v1::JobRecord& record) {
  for (const std::string& id : workers_of(record)) {
    if (!roster_.contains(id) || !roster_.standings().prove(id)) continue;
    schedule_is_stale_ = true;
    options_.log({.text = fmt::format("worker {} has proved itself again", id), .worker_id = id});
  }
}

void Coordinator::put_rendezvous(const v1::PutRendezvousRequest& request, const Caller& caller) {
  const Lock lock(mutex_);
  const LiveJobPtr job = own_attempt(request.attempt(), caller);
  store_news(jobs_, job,
             [&] { jobs_.put_rendezvous(job->record, request.key(), request.value()); });
}

v1::GetRendezvousResponse Coordinator::get_rendezvous(const v1::GetRendezvousRequest& request,
                                                      const Caller& caller) {
  Lock lock(mutex_);
  v1::GetRendezvousResponse response;
  wait_until(lock, jobs_news_, request.attempt().job_id(), [&] {
    const LiveJobPtr job = own_attempt(request.attempt(), caller);
    const auto entry = job->record.rendezvous().find(request.key());
    if (entry != job->record.rendezvous().end()) response.set_value(entry->second);
    return response.has_value();
  });
  return response;
}

}  // namespace berth
