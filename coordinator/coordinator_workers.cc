// The coordinator as workers see it: membership, assignments and reports.

#include <algorithm>

#include "common/failure.h"
#include "common/text.h"
#include "coordinator/coordinator.h"

namespace berth {
namespace {

constexpr size_t kMaxFailureBytes = 8 * kKiB;

bool lists(const google::protobuf::RepeatedPtrField<v1::AttemptId>& attempts, const v1::Job& job) {
  return std::any_of(attempts.begin(), attempts.end(), [&](const v1::AttemptId& attempt) {
    return attempt.job_id() == job.id() && attempt.number() == job.attempt();
  });
}

bool is_up_to_date(const v1::HeartbeatRequest& request, const std::vector<LiveJobPtr>& wanted) {
  return request.held_size() == std::ssize(wanted) &&
         std::ranges::all_of(wanted, [&](const LiveJobPtr& live) {
           const v1::Job& job = live->record.job();
           return lists(request.held(), job) &&
                  (!is_halting(live->record) || lists(request.halting(), job));
         });
}

std::set<std::string> digests_of(const google::protobuf::RepeatedPtrField<v1::Artifact>& files) {
  std::set<std::string> digests;
  for (const v1::Artifact& file : files) digests.insert(file.sha256());
  return digests;
}

void blame(const std::string& worker_id, v1::JobRecord& record) {
  if (std::ranges::count(record.faulty_workers(), worker_id) == 0) {
    record.add_faulty_workers(worker_id);
  }
}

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

void Coordinator::register_worker(const v1::RegisterWorkerRequest& request) {
  const v1::Worker& worker = request.worker();
  Roster::check(worker);
  Lock lock(mutex_);
  if (request.previous_id() != worker.id()) lose_worker(request.previous_id(), "was restarted");
  if (!roster_.contains(worker.id()) && roster_.size() >= options_.max_workers) {
    fail(ErrorKind::kLimitReached, "the server already has its limit of {} workers",
         options_.max_workers);
  }
  roster_.enrol(request);
  options_.log({.text = fmt::format("worker {} ({}) has registered {} {} device(s)", worker.id(),
                                    worker.name(), worker.devices_size(), worker.devices(0).kind()),
                .worker_id = worker.id()});
  // It can be given nothing before its first heartbeat, which is about to come.
  schedule_is_stale_ = true;
}

v1::HeartbeatResponse Coordinator::heartbeat(const v1::HeartbeatRequest& request) {
  const std::string& id = request.worker_id();
  Lock lock(mutex_);
  if (roster_.hear(request)) reschedule(lock);

  const auto is_over = [&](const std::string& job_id) { return !jobs_.find_live(job_id); };
  std::vector<LiveJobPtr> wanted;
  wait_until(lock, workers_news_, id, [&] {
    wanted = roster_.jobs_on(id);
    // Heartbeats may arrive out of order, so the roster may have been misled. This one is the word
    // of the worker that will act on the answer.
    if (roster_.holds_a_stray(request)) {
      std::erase_if(
          wanted, [&](const LiveJobPtr& job) { return !lists(request.held(), job->record.job()); });
    }
    return !is_up_to_date(request, wanted) || std::ranges::any_of(request.kept_jobs(), is_over);
  });
  v1::HeartbeatResponse response;
  for (const std::string& job_id : request.kept_jobs()) {
    if (is_over(job_id)) response.add_ended_jobs(job_id);
  }
  lock.unlock();
  for (const LiveJobPtr& job : wanted) {
    *response.add_assignments() = assignment_for(job->record, id);
  }
  return response;
}

void Coordinator::deregister_worker(const std::string& worker_id) {
  Lock lock(mutex_);
  if (roster_.contains(worker_id)) remove_worker(worker_id, "was stopped", LogLevel::kInfo);
  reschedule(lock);
}

void Coordinator::lose_worker(const std::string& worker_id, std::string_view why) {
  if (!roster_.contains(worker_id)) return;
  remove_worker(worker_id, why, LogLevel::kWarning);
  options_.observer->worker_lost();
}

// Rank 0 of a halting job may still be uploading its checkpoint when the other ranks' workers go.
// If it still needed them, it will say so.
void Coordinator::remove_worker(const std::string& worker_id, std::string_view why,
                                LogLevel level) {
  schedule_is_stale_ = true;
  for (const LiveJobPtr& job : roster_.jobs_on(worker_id)) {
    const int first_rank = ranks_on(job->record, worker_id).front();
    if (first_rank != 0 && is_halting(job->record)) continue;
    const std::string& name = job->record.job().workers(first_rank);
    const Error loss(ErrorKind::kPeerLost, fmt::format("worker {} ({}) {}", worker_id, name, why));
    jobs_.lose(job->record, to_failure(loss));
  }
  // Only now, so that if the store has failed above, the next tick finds the worker still to lose.
  roster_.remove(worker_id);
  options_.log({.text = fmt::format("worker {} {}", worker_id, why),
                .level = level,
                .worker_id = worker_id});
}

v1::ListWorkersResponse Coordinator::list_workers() const {
  const Lock lock(mutex_);
  v1::ListWorkersResponse response;
  for (v1::WorkerStatus& status : roster_.statuses()) *response.add_workers() = std::move(status);
  return response;
}

v1::DrainWorkerResponse Coordinator::drain(const v1::DrainWorkerRequest& request) {
  Lock lock(mutex_);
  const std::set<std::string> ids = roster_.drain(request);
  v1::DrainWorkerResponse response;
  for (v1::WorkerStatus& status : roster_.statuses()) {
    const std::string& id = status.worker().id();
    if (!ids.contains(id)) continue;
    const char* news = request.undo() ? "takes jobs again" : "is draining";
    options_.log({.text = fmt::format("worker {} {}", id, news), .worker_id = id});
    *response.add_workers() = std::move(status);
  }
  reschedule(lock);
  return response;
}

void Coordinator::report(const v1::ReportAttemptRequest& request) {
  Lock lock(mutex_);
  const LiveJobPtr job = jobs_.find_running(request.attempt());
  const std::vector<int> ranks = ranks_on(job->record, request.worker_id());
  const bool from_any_rank = request.has_failure() || request.has_shortage() || request.has_logs();
  if (ranks.empty() || (!from_any_rank && ranks.front() != 0)) {
    bad_input("worker {:.64} has no rank that makes such a report", request.worker_id());
  }
  store_news(jobs_, job, [&] { take_news(job->record, request); });
  const LiveJobPtr after = jobs_.find_live(request.attempt().job_id());
  if (!after || !is_running(after->record)) reschedule(lock);
}

void Coordinator::take_news(const v1::JobRecord& record, const v1::ReportAttemptRequest& request) {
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
      require_folder(artifacts_, checkpoint.files());
      jobs_.add_checkpoint(record, checkpoint);
      return janitor_.redeem(digests_of(checkpoint.files()));
    }
    case v1::ReportAttemptRequest::kSuccess:
      require_folder(artifacts_, request.success().outputs());
      jobs_.succeed(record, request.success());
      return janitor_.redeem(digests_of(request.success().outputs()));
    case v1::ReportAttemptRequest::kHalted:
      return jobs_.halted(record, "has halted");
    case v1::ReportAttemptRequest::kFailure:
      return take_failure(record, request.worker_id(), request.failure());
    case v1::ReportAttemptRequest::kShortage: {
      v1::JobRecord blamed = record;
      if (request.shortage().disk()) blame(request.worker_id(), blamed);
      jobs_.put_back(std::move(blamed), request.shortage());
      return roster_.note_shortage(request.worker_id(), request.shortage());
    }
    case v1::ReportAttemptRequest::NEWS_NOT_SET:
      bad_input("the report has no news");
  }
}

// The job was planned to fit, so a worker that finds no room for it has a fault of its own.
void Coordinator::take_failure(v1::JobRecord record, const std::string& worker_id,
                               v1::Failure failure) {
  failure.set_message(printable_lines(failure.message().substr(0, kMaxFailureBytes)));
  const bool machines_fault =
      failure.kind() == v1::FAILURE_KIND_SYSTEM || failure.kind() == v1::FAILURE_KIND_DOES_NOT_FIT;
  if (machines_fault) blame(worker_id, record);
  if (machines_fault || failure.kind() == v1::FAILURE_KIND_PEER_LOST) {
    jobs_.lose(std::move(record), std::move(failure));
  } else {
    jobs_.fail(std::move(record), failure);
  }
}

void Coordinator::put_rendezvous(const v1::PutRendezvousRequest& request) {
  const Lock lock(mutex_);
  const LiveJobPtr job = jobs_.find_running(request.attempt());
  store_news(jobs_, job,
             [&] { jobs_.put_rendezvous(job->record, request.key(), request.value()); });
}

v1::GetRendezvousResponse Coordinator::get_rendezvous(const v1::GetRendezvousRequest& request) {
  Lock lock(mutex_);
  v1::GetRendezvousResponse response;
  wait_until(lock, jobs_news_, request.attempt().job_id(), [&] {
    const LiveJobPtr job = jobs_.find_running(request.attempt());
    const auto entry = job->record.rendezvous().find(request.key());
    if (entry != job->record.rendezvous().end()) response.set_value(entry->second);
    return response.has_value();
  });
  return response;
}

}  // namespace berth
