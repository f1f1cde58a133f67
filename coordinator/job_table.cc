// The table itself, and the moves of jobs that are not running.

#include "coordinator/job_table.h"

#include <algorithm>
#include <iterator>

#include "common/failure.h"
#include "common/text.h"
#include "coordinator/job_change.h"
#include "coordinator/plan_cache.h"

namespace berth {
namespace {

constexpr int kJobIdDigits = 12;

JobTable::Place place_of(const v1::JobRecord& record) {
  return {-int64_t{record.prepared().job().priority()}, record.number()};
}

// Numbers the change's events and lines, and works out which files come and go.
void complete(JobChange& change, const v1::JobRecord& before) {
  v1::JobRecord& record = change.record;
  for (v1::JobEvent& event : change.events) {
    record.set_last_sequence(record.last_sequence() + 1);
    event.set_sequence(record.last_sequence());
    event.set_attempt(record.job().attempt());
    event.set_time_ms(unix_milliseconds());
  }
  for (v1::LogLine& line : change.lines) {
    record.set_last_log(record.last_log() + 1);
    line.set_sequence(record.last_log());
    line.set_attempt(record.job().attempt());
    if (line.time_ms() == 0) line.set_time_ms(unix_milliseconds());
  }
  const std::set<std::string> had = files_of(before);
  const std::set<std::string> has = files_of(record);
  std::ranges::set_difference(has, had, std::back_inserter(change.files_added));
  std::ranges::set_difference(had, has, std::back_inserter(change.files_dropped));
}

// Logs do not count: a process that is stuck may well keep saying so.
bool shows_progress(const v1::JobRecord& before, const v1::JobRecord& after) {
  return after.last_batch() != before.last_batch() ||
         after.last_checkpoint() != before.last_checkpoint() ||
         after.rendezvous_size() != before.rendezvous_size();
}

LogLevel level_of(const JobChange& change) {
  if (change.record.job().state() == v1::JOB_STATE_FAILED) return LogLevel::kError;
  const auto is_a_setback = [](const v1::JobEvent& event) {
    return event.state_change().has_failure();
  };
  return std::ranges::any_of(change.events, is_a_setback) ? LogLevel::kWarning : LogLevel::kInfo;
}

}  // namespace

JobTable::JobTable(Store& store, const Millis& now, Log log, Listener listener)
    : store_(store),
      now_(now),
      log_(std::move(log)),
      listener_(std::move(listener)),
      last_number_(store.last_number()) {
  for (v1::JobRecord& record : store_.live_jobs()) remember(std::move(record));
}

LiveJobPtr JobTable::find_live(const std::string& job_id) const {
  const auto found = by_id_.find(job_id);
  return found == by_id_.end() ? nullptr : found->second;
}

LiveJobPtr JobTable::find_running(const v1::AttemptId& attempt) const {
  LiveJobPtr job = find_live(attempt.job_id());
  if (!job || !is_running(job->record) || job->record.job().attempt() != attempt.number()) {
    throw NotFound(
        fmt::format("attempt {} of job {:.64} is over", attempt.number(), attempt.job_id()));
  }
  return job;
}

std::string JobTable::add(v1::JobRecord record) {
  std::string id = random_hex(kJobIdDigits);
  record.set_number(++last_number_);
  record.mutable_job()->set_id(id);
  record.mutable_job()->set_submitted_ms(unix_milliseconds());
  enter(std::move(record), v1::JOB_STATE_QUEUED);
  return id;
}

void JobTable::cancel(v1::JobRecord record) { enter(std::move(record), v1::JOB_STATE_CANCELLED); }

void JobTable::share(v1::JobRecord record, bool shared) {
  record.mutable_job()->set_shared(shared);
  JobChange change{.record = std::move(record)};
  if (has_ended(change.record.job())) return store_.save({&change, 1});
  commit(std::move(change));
}

void JobTable::wait(std::span<const std::pair<LiveJobPtr, Wait>> waits) {
  std::vector<JobChange> changes;
  for (const auto& [job, wait] : waits) {
    JobChange& change = changes.emplace_back(JobChange{.record = job->record});
    if (wait.fits) change.record.set_has_fitted(true);
    if (wait.reason == job->record.job().wait_reason()) continue;
    change.record.mutable_job()->set_wait_reason(wait.reason);
    v1::StateChange& news = *change.events.emplace_back().mutable_state_change();
    news.set_state(v1::JOB_STATE_QUEUED);
    news.set_wait_reason(wait.reason);
  }
  if (!changes.empty()) commit_all(changes);
}

void JobTable::start(v1::JobRecord record, const Start& placement,
                     const std::vector<std::string>& workers) {
  v1::Job& job = *record.mutable_job();
  job.set_attempt(job.attempt() + 1);
  job.mutable_workers()->Assign(workers.begin(), workers.end());
  record.mutable_slots()->Assign(placement.slots.begin(), placement.slots.end());
  job.clear_step();
  record.set_has_fitted(true);
  record.set_precision(placement.plan.precision());
  v1::StateChange change;
  *change.mutable_plan() = placement.plan;
  enter(std::move(record), v1::JOB_STATE_RUNNING, std::move(change));
}

void JobTable::refuse(v1::JobRecord record, const v1::Plan& refusal) {
  v1::StateChange change;
  *change.mutable_plan() = refusal;
  *change.mutable_failure() = to_failure(Error(ErrorKind::kDoesNotFit, refusal.refusal()));
  enter(std::move(record), v1::JOB_STATE_FAILED, std::move(change));
}

void JobTable::enter(v1::JobRecord record, v1::JobState state, v1::StateChange change) {
  change.set_state(state);
  commit(entering(std::move(record), std::move(change)));
}

void JobTable::commit_all(std::span<JobChange> changes) {
  const auto record_of = [](const LiveJobPtr& job) -> const v1::JobRecord& {
    return job ? job->record : v1::JobRecord::default_instance();
  };
  for (JobChange& change : changes) {
    complete(change, record_of(find_live(change.record.job().id())));
  }
  store_.save(changes);
  for (const JobChange& change : changes) {
    const std::string& id = change.record.job().id();
    const LiveJobPtr before = find_live(id);
    remember(change.record);
    listener_(record_of(before), change);
    for (const v1::LogLine& line : change.lines) {
      if (line.source() != kOwnLogSource) continue;
      log_({.text = fmt::format("job {} {}", id, line.text()),
            .level = level_of(change),
            .job_id = id,
            .attempt = line.attempt()});
    }
  }
}

void JobTable::remember(v1::JobRecord record) {
  const LiveJobPtr before = find_live(record.job().id());
  queued_.erase(place_of(record));
  running_.erase(record.number());
  if (has_ended(record.job())) {
    by_id_.erase(record.job().id());
    return;
  }
  const bool same_state = before && before->record.job().state() == record.job().state();
  auto job = std::make_shared<LiveJob>();
  const bool same_shape = before && before->record.precision() == record.precision();
  job->shape = same_shape ? before->shape : shape_of(record.prepared()) + record.precision();
  job->entered = same_state ? before->entered : now_;
  job->progressed =
      same_state && !shows_progress(before->record, record) ? before->progressed : now_;
  job->asked_to_halt = same_state && is_halting(before->record) ? before->asked_to_halt : now_;
  job->record = std::move(record);
  by_id_[job->record.job().id()] = job;
  (is_running(job->record) ? running_[job->record.number()] : queued_[place_of(job->record)]) = job;
}

}  // namespace berth
