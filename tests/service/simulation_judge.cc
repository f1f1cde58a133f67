#include "tests/service/simulation_judge.h"

#include <algorithm>
#include <set>

#include "tests/service/fakes.h"

namespace berth {

void Judge::observe(const Store& store, Coordinator& coordinator) {
  std::vector<std::string> live;
  std::set<std::pair<std::string, int>> taken;
  for (const v1::JobRecord& record : store.live_jobs()) {
    live.push_back(record.job().id());
    follow(record, coordinator);
    const v1::JobSpec& spec = record.job().spec();
    demand(record.slots_size() == (is_running(record) ? spec.data_parallel() : 0),
           "gangs: a job has all of its devices or none");
    for (const v1::Slot& slot : record.slots()) {
      demand(taken.emplace(slot.worker_id(), slot.device()).second,
             "devices: no two jobs have the same one");
    }
  }
  for (const std::string& id : std::exchange(live_, live)) {
    if (std::ranges::count(live, id) > 0) continue;
    const std::optional<v1::JobRecord> record = store.find(id);
    demand(record.has_value(), "durability: a stored job stays stored");
    if (record) follow(*record, coordinator);
    ended_.push_back(id);
  }
}

void Judge::acknowledged(const v1::Job& job) {
  demand(ids_.try_emplace(job.spec().run_name(), job.id()).first->second == job.id(),
         "idempotency: one key makes one job");
  // It may have ended before it was ever seen.
  if (!cases_.contains(job.id())) live_.push_back(job.id());
}

void Judge::accepted(const v1::ReportAttemptRequest& report, const Store& store) const {
  const auto known = cases_.find(report.attempt().job_id());
  demand(known != cases_.end() && is_running(known->second.record) &&
             known->second.record.job().attempt() == report.attempt().number(),
         "attempts: only the running one is heard");
  const v1::Job job = store.find(known->first).value_or(v1::JobRecord()).job();
  demand(job.checkpoint_step() >= report.checkpoint().step(),
         "checkpoints: one that was acknowledged is stored");
  demand(!report.has_success() || job.state() == v1::JOB_STATE_SUCCEEDED,
         "durability: a success that was acknowledged is stored");
  demand(report.failure().kind() != v1::FAILURE_KIND_BAD_INPUT ||
             job.failure().message() == report.failure().message(),
         "retries: bad input fails the job at once");
}

void Judge::revisit(const std::string& job_id, size_t sequence, Coordinator& coordinator) const {
  const Case& known = cases_.at(job_id);
  v1::Job job = coordinator.get(job_id, kOperator);
  job.clear_queue_position();
  demand(job.SerializeAsString() == known.record.job().SerializeAsString(),
         "finality: a job does not change by itself");
  for (const std::string& sha256 : files_of(known.record)) {
    demand(artifacts_.has(sha256), "files: those that a job uses are there");
  }
  while (sequence < known.events.size()) {
    const auto events =
        coordinator.events_after(job_id, sequence, kOperator).value_or(std::vector<v1::JobEvent>());
    demand(!events.empty(), "events: a watch can be resumed");
    for (const v1::JobEvent& event : events) {
      demand(event.SerializeAsString() == known.events.at(sequence++).SerializeAsString(),
             "events: they read the same every time");
    }
  }
  demand(coordinator.events_after(job_id, sequence, kOperator).has_value() != has_ended(job),
         "events: a watch ends when the job does");
}

void Judge::forget(const std::string& job_id) {
  cases_.erase(job_id);
  std::erase(ended_, job_id);
}

void Judge::follow(const v1::JobRecord& record, Coordinator& coordinator) {
  const v1::Job& job = record.job();
  const auto [place, is_new] = cases_.try_emplace(job.id());
  Case& known = place->second;
  if (is_new) acknowledged(job);
  demand(is_new || !has_ended(known.record.job()), "finality: a job that has ended stays so");
  if (record.last_sequence() == known.record.last_sequence() &&
      record.last_checkpoint() == known.record.last_checkpoint()) {
    return;
  }
  demand(record.last_sequence() >= std::ssize(known.events), "events: none is taken back");
  check_checkpoints(known.record, record);
  while (std::ssize(known.events) < record.last_sequence()) {
    const auto events = coordinator.events_after(job.id(), std::ssize(known.events), kOperator)
                            .value_or(std::vector<v1::JobEvent>());
    demand(!events.empty(), "events: there is no gap");
    for (const v1::JobEvent& event : events) check_event(known, job.spec(), event);
  }
  known.record = record;
}

void Judge::check_checkpoints(const v1::JobRecord& before, const v1::JobRecord& after) const {
  if (has_ended(after.job()) && after.job().state() != v1::JOB_STATE_SUCCEEDED) {
    demand(after.checkpoints_size() >= std::min(before.checkpoints_size(), 1),
           "checkpoints: a job that ends early keeps one");
  }
  if (has_ended(after.job()) || after.last_checkpoint() == before.last_checkpoint()) return;
  demand(after.checkpoints_size() <= 2, "checkpoints: no more than two are kept");
  for (const v1::StoredCheckpoint& checkpoint : after.checkpoints()) {
    demand(artifacts_.has(checkpoint.files(0).sha256()), "files: a checkpoint is whole");
  }
  if (before.checkpoints().empty()) return;
  demand(!after.checkpoints().empty(), "checkpoints: a live job never loses its last");
  const int64_t previous = before.checkpoints(0).step();
  demand(after.checkpoints(0).step() <= previous ||
             (after.checkpoints_size() == 2 && after.checkpoints(1).step() == previous),
         "checkpoints: the previous one stays beside its successor");
}

void Judge::check_event(Case& known, const v1::JobSpec& spec, const v1::JobEvent& event) {
  const v1::JobEvent& last =
      known.events.empty() ? v1::JobEvent::default_instance() : known.events.back();
  const v1::StateChange& change = event.state_change();
  const bool starts = change.state() == v1::JOB_STATE_RUNNING;
  demand(event.sequence() == last.sequence() + 1, "events: there is no gap");
  demand(last.state_change().state() < v1::JOB_STATE_SUCCEEDED,
         "finality: no event follows the end");
  demand(event.attempt() == last.attempt() + (starts ? 1 : 0), "attempts: each start is the next");
  if (starts) {
    known.step = 0;
    known.halting = false;
  }
  if (event.progress().has_step()) {
    demand(event.progress().step().step() > known.step, "events: no step is told twice");
    known.step = event.progress().step().step();
  }
  if (event.progress().has_note()) {
    demand(!std::exchange(known.halting, true), "preemption: an attempt is halted once");
  }
  if (change.state() == v1::JOB_STATE_FAILED && change.has_plan()) {
    demand(event.attempt() == 0, "durability: a job that has run is never refused");
  } else if (change.state() == v1::JOB_STATE_FAILED) {
    demand(change.failure().kind() == v1::FAILURE_KIND_BAD_INPUT ||
               spec.run_name().starts_with(kCrashingJob),
           "blame: only a job's own faults fail it");
  }
  known.events.push_back(event);
}

}  // namespace berth
