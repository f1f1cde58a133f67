// The coordinator's workers: their coming and going, their heartbeats, and drains.

#include <algorithm>

#include "common/failure.h"
#include "coordinator/coordinator.h"
#include "coordinator/registration.h"

namespace berth {
namespace {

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

template <typename Request, typename Response>
void offer_peer(Roster& roster, const Request& request, const std::string& worker_id,
                Response& response) {
  if (!request.seeks_peer()) return;
  if (const v1::EchoEndpoint* peer = roster.reserve_peer_to_time(worker_id))
    *response.mutable_peer() = *peer;
}

}  // namespace

void Coordinator::require_voice(const Caller& caller, const std::string& worker_id) const {
  if (roster_.may_speak_for(caller, worker_id)) return;
  fail(ErrorKind::kDenied, "the id {:.64} is another worker's", worker_id);
}

v1::RegisterWorkerResponse Coordinator::register_worker(v1::RegisterWorkerRequest request,
                                                        const Caller& caller) {
  const v1::Worker& worker = request.worker();
  require_sound_registration(request);
  Lock lock(mutex_);
  require_voice(caller, worker.id());
  // Its predecessor may have had a token of another name, and is then left to its lease.
  if (!roster_.may_speak_for(caller, request.previous_id())) request.clear_previous_id();
  if (request.previous_id() != worker.id()) lose_worker(request.previous_id(), "was restarted");
  if (!roster_.contains(worker.id()) && roster_.size() >= options_.max_workers) {
    fail(ErrorKind::kLimitReached, "the server already has its limit of {} workers",
         options_.max_workers);
  }
  roster_.enrol(request, caller);
  options_.log({.text = fmt::format("worker {} ({}) has registered {} {} device(s)", worker.id(),
                                    worker.name(), worker.devices_size(), worker.devices(0).kind()),
                .worker_id = worker.id()});
  // It can be given nothing before its first heartbeat, which is about to come.
  schedule_is_stale_ = true;
  v1::RegisterWorkerResponse response;
  offer_peer(roster_, request, worker.id(), response);
  return response;
}

v1::HeartbeatResponse Coordinator::heartbeat(const v1::HeartbeatRequest& request,
                                             const Caller& caller) {
  const std::string& id = request.worker_id();
  Lock lock(mutex_);
  require_voice(caller, id);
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
  if (wanted.empty()) offer_peer(roster_, request, id, response);
  std::vector<std::string> peers;
  peers.reserve(wanted.size());
  for (const LiveJobPtr& job : wanted) peers.push_back(roster_.peer_address_of(job->record));
  lock.unlock();
  for (size_t i = 0; i < wanted.size(); ++i) {
    (*response.add_assignments() = assignment_for(wanted[i]->record, id))
        .set_peer_address(peers[i]);
  }
  return response;
}

void Coordinator::deregister_worker(const std::string& worker_id, const Caller& caller) {
  Lock lock(mutex_);
  require_voice(caller, worker_id);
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
  LiveJobPtr lost;
  for (const LiveJobPtr& job : roster_.jobs_on(worker_id)) {
    const int first_rank = ranks_on(job->record, worker_id).front();
    if (first_rank != 0 && is_halting(job->record)) continue;
    const std::string& name = job->record.job().workers(first_rank);
    const Error loss(ErrorKind::kPeerLost, fmt::format("worker {} ({}) {}", worker_id, name, why));
    jobs_.lose(job->record, {.failure = to_failure(loss), .workers = {worker_id}});
    if (!is_halting(job->record)) lost = job;
  }
  // However many jobs it had, that was one fault.
  if (lost) count_against(worker_id, lost->record.job());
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
  std::set<std::string> ids;
  store_.drawing_on_reserve([&] { ids = roster_.drain(request); });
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

}  // namespace berth
