// Finding, reading and ending the jobs that are there.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "common/failure.h"
#include "coordinator/coordinator.h"

namespace berth {
namespace {

constexpr int kMaxPageSize = 100;
constexpr size_t kMaxPageBytes = kMiB;
constexpr int kEventsPerRead = 32;
constexpr int kLogLinesPerRead = 256;
constexpr size_t kShortestPrefix = 4;
constexpr int kMatchesListed = 5;

JobFilter readable_by(const Caller& caller) {
  return {.reader = caller.admin ? std::nullopt : std::optional(caller.name)};
}

// Those of `among` that have this run_name or this start of an id, newest first.
std::vector<v1::JobRecord> jobs_named(const Store& store, const std::string& name,
                                      const JobFilter& among) {
  JobFilter by_name = among;
  by_name.run_name = name;
  std::vector<v1::JobRecord> found = store.jobs(by_name, kMatchesListed + 1);
  if (name.size() < kShortestPrefix) return found;
  JobFilter by_id = among;
  by_id.id_prefix = name;
  for (v1::JobRecord& record : store.jobs(by_id, kMatchesListed + 1)) {
    if (record.job().spec().run_name() != name) found.push_back(std::move(record));
  }
  return found;
}

void require_readable(const v1::Job& job, const Caller& caller) {
  if (caller.may_read(job)) return;
  fail(ErrorKind::kDenied, "job {} is not yours, and its owner has not shared it", job.id());
}

}  // namespace

v1::JobRecord Coordinator::readable_job(const std::string& name, const Caller& caller) const {
  if (std::optional<v1::JobRecord> record = store_.find(name)) {
    require_readable(record->job(), caller);
    return std::move(*record);
  }
  // Others' names neither hide the caller's own nor make them ambiguous.
  std::vector<v1::JobRecord> found;
  for (const JobFilter& among : {JobFilter{.owner = caller.name}, readable_by(caller)}) {
    if (found.empty() && !name.empty()) found = jobs_named(store_, name, among);
  }
  if (found.empty()) {
    const std::string hint = name.size() < kShortestPrefix
                                 ? fmt::format("; give {} or more digits of an id", kShortestPrefix)
                                 : "";
    throw NotFound(fmt::format("there is no job \"{:.64}\"{}", name, hint));
  }
  if (found.size() == 1) return std::move(found.front());
  std::vector<std::string> ids;
  for (const v1::JobRecord& record : found) {
    if (ids.size() < kMatchesListed) ids.push_back(record.job().id());
  }
  bad_input("\"{:.64}\" names several jobs; give the id of one, from the newest: {}{}", name,
            fmt::join(ids, ", "), found.size() > ids.size() ? " and others" : "");
}

v1::JobRecord Coordinator::own_job(const std::string& name, const Caller& caller) const {
  v1::JobRecord record = readable_job(name, caller);
  if (!caller.may_change(record.job())) {
    fail(ErrorKind::kDenied, "job {} is not yours: only its owner or an admin may change it",
         record.job().id());
  }
  return record;
}

v1::Job Coordinator::shown(v1::JobRecord record, const Caller& caller) const {
  v1::Job job = std::move(*record.mutable_job());
  if (!caller.may_change(job)) job = without_predictions(std::move(job));
  const std::lock_guard lock(positions_mutex_);
  const auto position = positions_.find(record.number());
  if (job.state() == v1::JOB_STATE_QUEUED && position != positions_.end()) {
    job.set_queue_position(position->second);
  }
  return job;
}

v1::Job Coordinator::get(const std::string& name, const Caller& caller) const {
  return shown(readable_job(name, caller), caller);
}

v1::ListJobsResponse Coordinator::list_jobs(const v1::ListJobsRequest& request,
                                            const Caller& caller) const {
  JobFilter filter = readable_by(caller);
  if (const std::string_view token = request.page_token(); !token.empty()) {
    const auto [end, error] = std::from_chars(token.begin(), token.end(), filter.before_number);
    if (error != std::errc() || end != token.end()) bad_input("that is not a page token");
  }
  if (request.has_owner()) filter.owner = request.owner();
  if (request.has_run_name()) filter.run_name = request.run_name();
  for (const int state : request.states()) {
    if (!v1::JobState_IsValid(state)) bad_input("{} is not a job's state", state);
    filter.states.insert(state);
  }
  const int size =
      request.page_size() > 0 ? std::min(request.page_size(), kMaxPageSize) : kMaxPageSize;
  v1::ListJobsResponse page;
  size_t bytes = 0;
  for (v1::JobRecord& record : store_.jobs(filter, size + 1)) {
    // Jobs with very many labels make for shorter pages, not for one too large to receive.
    if (page.jobs_size() == size || bytes > kMaxPageBytes) {
      page.set_next_page_token(std::to_string(record.number() + 1));
      break;
    }
    v1::Job& listed = *page.add_jobs() = shown(std::move(record), caller);
    listed.clear_plan();
    bytes += listed.ByteSizeLong();
  }
  return page;
}

std::optional<std::vector<v1::JobEvent>> Coordinator::events_after(const std::string& job_id,
                                                                   int64_t sequence,
                                                                   const Caller& caller) {
  if (!await_entries(job_id, sequence, &v1::JobRecord::last_sequence, caller)) return std::nullopt;
  return store_.events_after(job_id, sequence, kEventsPerRead);
}

std::optional<std::vector<v1::LogLine>> Coordinator::logs_after(const std::string& job_id,
                                                                int64_t sequence, bool follow,
                                                                const Caller& caller) {
  const bool more = follow
                        ? await_entries(job_id, sequence, &v1::JobRecord::last_log, caller)
                        : readable_job(job_id, caller).last_log() > std::max<int64_t>(sequence, 0);
  if (!more) return std::nullopt;
  return store_.logs_after(job_id, sequence, kLogLinesPerRead);
}

bool Coordinator::await_entries(const std::string& job_id, int64_t sequence,
                                int64_t (v1::JobRecord::*count)() const, const Caller& caller) {
  const auto has_more = [&](const v1::JobRecord& record) {
    return (record.*count)() > std::max<int64_t>(sequence, 0);
  };
  Lock lock(mutex_);
  LiveJobPtr job;
  wait_until(lock, jobs_news_, job_id, [&] {
    job = jobs_.find_live(job_id);
    return !job || has_more(job->record);
  });
  lock.unlock();
  if (job) require_readable(job->record.job(), caller);
  return job || has_more(readable_job(job_id, caller));
}

std::shared_ptr<void> Coordinator::admit_watcher(const Caller& caller) {
  std::shared_ptr<void> seat = watchers_.take(caller.name);
  if (!seat) {
    fail(ErrorKind::kLimitReached, "the server already has its limit of {} watchers",
         watchers_.limit());
  }
  return seat;
}

v1::Job Coordinator::cancel(const std::string& name, const Caller& caller) {
  Lock lock(mutex_);
  const v1::JobRecord record = own_job(name, caller);
  if (has_ended(record.job())) return record.job();
  store_.drawing_on_reserve([&] { jobs_.cancel(record); });
  v1::Job cancelled = get(record.job().id(), caller);
  reschedule(lock);
  return cancelled;
}

v1::Job Coordinator::share(const v1::ShareJobRequest& request, const Caller& caller) {
  Lock lock(mutex_);
  const v1::JobRecord record = own_job(request.job_id(), caller);
  store_.drawing_on_reserve([&] { jobs_.share(record, !request.undo()); });
  v1::Job job = get(record.job().id(), caller);
  // A round that is under way passes over a job that has changed.
  reschedule(lock);
  return job;
}

void Coordinator::delete_job(const std::string& name, const Caller& caller) {
  const Lock lock(mutex_);
  const v1::JobRecord record = own_job(name, caller);
  const v1::Job& job = record.job();
  if (!has_ended(job))
    fail(ErrorKind::kWrongState, "job {} has not ended: cancel it first", job.id());
  store_.drawing_on_reserve([&] { store_.erase(record); });
  for (const std::string& sha256 : files_of(record)) janitor_.release(sha256);
  files_.recount(record, {});
  schedule_is_stale_ = true;  // Its owner's other jobs may have waited for the room.
  options_.log({.text = fmt::format("job {} is deleted", job.id()), .job_id = job.id()});
}

}  // namespace berth
