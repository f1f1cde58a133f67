// The coordinator as users see it.

#include "coordinator/coordinator.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "common/failure.h"
#include "common/sha256.h"
#include "coordinator/watchdog.h"

namespace berth {
namespace {

constexpr int kMaxPageSize = 100;
constexpr int kEventsPerRead = 32;
constexpr int kLogLinesPerRead = 256;
constexpr size_t kMaxKeyBytes = 128;
constexpr size_t kMaxSubmissionBytes = kMiB;
constexpr size_t kMaxFittingShapes = 1024;

}  // namespace

Coordinator::Coordinator(Store& store, ArtifactStore& artifacts, CoordinatorOptions options)
    : options_(std::move(options)),
      artifacts_(artifacts),
      store_(store),
      admission_(artifacts, options_.preparer),
      plans_(options_.planner),
      jobs_(store, now_, options_.log, std::bind_front(&Coordinator::follow, this)),
      roster_(store, jobs_, now_, options_.lease),
      janitor_(artifacts, store, now_, options_.artifact_grace) {}

v1::SubmitJobResponse Coordinator::submit(const v1::SubmitJobRequest& request,
                                          const Abandoned& abandoned, const Caller& caller) {
  if (request.idempotency_key().size() > kMaxKeyBytes) {
    bad_input("an idempotency key has at most {} bytes", kMaxKeyBytes);
  }
  if (request.ByteSizeLong() > kMaxSubmissionBytes) {
    bad_input("a job's settings may take at most {}", format_bytes(kMaxSubmissionBytes));
  }
  const std::string digest = Sha256().update(request.SerializeAsString()).finish();
  v1::SubmitJobResponse response;
  const auto summarize = [&](const v1::PreparedJob& job) {
    if (options_.summarizer) response.set_summary(options_.summarizer(job));
  };
  std::optional<v1::JobRecord> record;
  Lock lock(mutex_);
  // While the lock is let go, a twin of this request may overtake it, the queue may fill, and a
  // file may be cleaned up. So the checks are made again before the job is added.
  while (true) {
    if (const std::optional<v1::JobRecord> twin = submitted_before(request, digest, caller)) {
      if (!record) summarize(twin->prepared());
      *response.mutable_job() = twin->job();
      return response;
    }
    if (jobs_.queued().size() >= options_.max_queued_jobs) {
      options_.observer->refused(Observer::Refusal::kQueueFull);
      fail(ErrorKind::kLimitReached, "the queue is full, at {} jobs", options_.max_queued_jobs);
    }
    if (record && has_files_of(artifacts_, *record)) break;
    lock.unlock();
    record = admission_.admit(request.spec(), request.inputs(), abandoned);
    summarize(record->prepared());
    // The sample is for the submitter alone, and all may read what is stored.
    const v1::DataSummary with_sample = record->prepared().data();
    record->mutable_prepared()->mutable_data()->clear_sample();
    lock.lock();
    if (std::optional<v1::Plan> refusal = refusal_of(lock, *record)) {
      options_.observer->refused(Observer::Refusal::kDoesNotFit);
      *response.mutable_refusal() = std::move(*refusal);
      *response.mutable_refusal()->mutable_data() = with_sample;
      return response;
    }
  }
  record->set_idempotency_key(request.idempotency_key());
  record->set_request_sha256(digest);
  record->mutable_job()->set_owner(caller.name);
  const std::string id = jobs_.add(*record);
  janitor_.redeem(files_of(*record));
  reschedule(lock);
  lock.unlock();
  *response.mutable_job() = get(id);
  return response;
}

std::optional<v1::JobRecord> Coordinator::submitted_before(const v1::SubmitJobRequest& request,
                                                           const std::string& digest,
                                                           const Caller& caller) const {
  const std::string& key = request.idempotency_key();
  std::optional<v1::JobRecord> record = store_.find_by_key(caller.name, key);
  if (!record) return std::nullopt;
  if (record->request_sha256() != digest) {
    bad_input("the idempotency key \"{}\" was used for a different job, {}", key,
              record->job().id());
  }
  return record;
}

// Notes in the record if the job fits, and in what precision. Nothing is refused while its workers
// may be on their way.
std::optional<v1::Plan> Coordinator::refusal_of(Lock& lock, v1::JobRecord& record) {
  const int64_t generation = roster_.generation();
  if (generation != fitting_generation_ || fitting_shapes_.size() > kMaxFittingShapes) {
    fitting_shapes_.clear();
    fitting_generation_ = generation;
  }
  const std::string shape = shape_of(record.prepared());
  if (const auto known = fitting_shapes_.find(shape); known != fitting_shapes_.end()) {
    record.set_precision(known->second);
  } else {
    const Cluster registered = roster_.cluster();
    if (roster_.awaits_workers() || !has_devices_for(registered, record.prepared().job().pool())) {
      return std::nullopt;
    }
    lock.unlock();
    plans_.trim();
    v1::Plan plan = plan_on_whole_cluster(registered, record.prepared(), plans_.planner());
    lock.lock();
    if (!plan.fits()) return plan;
    record.set_precision(plan.precision());
    if (generation == fitting_generation_) fitting_shapes_.emplace(shape, plan.precision());
  }
  record.set_has_fitted(true);
  return std::nullopt;
}

v1::Plan Coordinator::plan(const v1::PlanJobRequest& request, const Abandoned& abandoned) {
  const v1::PreparedJob job = admission_.inspect(request.spec(), request.inputs(), abandoned);
  Lock lock(mutex_);
  const Cluster registered = roster_.cluster();
  lock.unlock();
  if (const std::string& pool = job.job().pool(); !has_devices_for(registered, pool)) {
    fail(ErrorKind::kWrongState,
         "no worker{} is registered, so the server has no devices to plan for",
         pool.empty() ? "" : fmt::format(" of the pool \"{}\"", pool));
  }
  v1::Plan plan = plan_on_whole_cluster(registered, job, options_.planner);
  *plan.mutable_data() = job.data();  // With its sample.
  return plan;
}

v1::Job Coordinator::get(const std::string& job_id) const {
  return std::move(*stored_job(job_id).mutable_job());
}

v1::ListJobsResponse Coordinator::list_jobs(const v1::ListJobsRequest& request) const {
  int64_t before = std::numeric_limits<int64_t>::max();
  if (const std::string_view token = request.page_token(); !token.empty()) {
    const auto [end, error] = std::from_chars(token.begin(), token.end(), before);
    if (error != std::errc() || end != token.end()) bad_input("that is not a page token");
  }
  const int size =
      request.page_size() > 0 ? std::min(request.page_size(), kMaxPageSize) : kMaxPageSize;
  v1::ListJobsResponse page;
  size_t bytes = 0;
  for (const v1::JobRecord& record : store_.jobs_before(before, size + 1)) {
    // Jobs with very many labels make for shorter pages, not for one too large to receive.
    if (page.jobs_size() == size || bytes > kMaxSubmissionBytes) {
      page.set_next_page_token(std::to_string(record.number() + 1));
      break;
    }
    v1::Job& listed = *page.add_jobs() = record.job();
    listed.clear_plan();
    bytes += listed.ByteSizeLong();
  }
  return page;
}

std::optional<std::vector<v1::JobEvent>> Coordinator::events_after(const std::string& job_id,
                                                                   int64_t sequence) {
  if (!await_entries(job_id, sequence, &v1::JobRecord::last_sequence)) return std::nullopt;
  return store_.events_after(job_id, sequence, kEventsPerRead);
}

std::optional<std::vector<v1::LogLine>> Coordinator::logs_after(const std::string& job_id,
                                                                int64_t sequence, bool follow) {
  const bool more = follow ? await_entries(job_id, sequence, &v1::JobRecord::last_log)
                           : stored_job(job_id).last_log() > std::max<int64_t>(sequence, 0);
  if (!more) return std::nullopt;
  return store_.logs_after(job_id, sequence, kLogLinesPerRead);
}

bool Coordinator::await_entries(const std::string& job_id, int64_t sequence,
                                int64_t (v1::JobRecord::*count)() const) {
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
  return job || has_more(stored_job(job_id));
}

std::shared_ptr<void> Coordinator::admit_watcher() {
  const size_t before = watchers_++;
  std::shared_ptr<void> seat(this, [](Coordinator* self) { --self->watchers_; });
  if (before >= options_.max_watchers) {
    fail(ErrorKind::kLimitReached, "the server already has its limit of {} watchers",
         options_.max_watchers);
  }
  return seat;
}

v1::Job Coordinator::cancel(const std::string& job_id, const Caller& caller) {
  Lock lock(mutex_);
  v1::JobRecord record = own_job(job_id, caller);
  if (has_ended(record.job())) return record.job();
  jobs_.cancel(std::move(record));
  v1::Job cancelled = get(job_id);
  reschedule(lock);
  return cancelled;
}

void Coordinator::delete_job(const std::string& job_id, const Caller& caller) {
  const Lock lock(mutex_);
  const v1::JobRecord record = own_job(job_id, caller);
  if (!has_ended(record.job())) {
    fail(ErrorKind::kWrongState, "job {} has not ended: cancel it first", job_id);
  }
  store_.erase(record);
  for (const std::string& sha256 : files_of(record)) janitor_.release(sha256);
  options_.log({.text = fmt::format("job {} is deleted", job_id), .job_id = job_id});
}

Census Coordinator::census() const {
  Lock lock(mutex_);
  Census census{.queued_jobs = jobs_.queued().size(), .devices = roster_.cluster().devices};
  for (const auto& [place, job] : jobs_.queued()) {
    census.longest_wait = std::max(census.longest_wait, now_ - job->entered);
  }
  for (const auto& [number, job] : jobs_.running()) {
    census.running.push_back({.job = job, .silence = now_ - job->progressed});
  }
  lock.unlock();
  for (Census::Running& running : census.running) {
    running.silence_allowed = silence_allowed(running.job->record, options_.stall_timeout);
  }
  return census;
}

v1::HasArtifactsResponse Coordinator::has_artifacts(const v1::HasArtifactsRequest& request) {
  const Lock lock(mutex_);
  v1::HasArtifactsResponse response;
  std::set<std::string> present;
  for (const std::string& sha256 : request.sha256()) {
    if (!artifacts_.has(sha256)) {
      response.add_missing(sha256);
    } else if (present.insert(sha256).second) {
      janitor_.claim(sha256);
    }
  }
  return response;
}

void Coordinator::expect_upload(const std::string& sha256) {
  const std::string checked = artifacts_.path(sha256).filename();
  const Lock lock(mutex_);
  janitor_.claim(checked);
}

void Coordinator::stop() {
  const Lock lock(mutex_);
  stopped_ = true;
  workers_news_.notify_all();
  jobs_news_.notify_all();
}

v1::JobRecord Coordinator::stored_job(const std::string& job_id) const {
  std::optional<v1::JobRecord> record = store_.find(job_id);
  if (!record) throw NotFound(fmt::format("there is no job \"{:.64}\"", job_id));
  return std::move(*record);
}

v1::JobRecord Coordinator::own_job(const std::string& job_id, const Caller& caller) const {
  v1::JobRecord record = stored_job(job_id);
  if (!caller.admin && record.job().owner() != caller.name) {
    fail(ErrorKind::kDenied, "job {} is not yours: only its owner or an admin may change it",
         job_id);
  }
  return record;
}

// Gives up after a part of a lease, so that a worker's next heartbeat is always in time.
void Coordinator::wait_until(Lock& lock, Signals& signals, const std::string& key,
                             const std::function<bool()>& ready) {
  const Millis longest = std::min(options_.lease / 4, options_.longest_wait);
  if (!ready() && longest > Millis(0)) {
    signals.wait_for(lock, key, longest, [&] { return stopped_ || ready(); });
  }
  if (stopped_) throw Stopped();
}

}  // namespace berth
