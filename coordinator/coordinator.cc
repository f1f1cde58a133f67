// The coordinator as a whole, and how jobs come into it.

#include "coordinator/coordinator.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "common/disk.h"
#include "common/failure.h"
#include "common/sha256.h"
#include "coordinator/watchdog.h"

namespace berth {
namespace {

constexpr size_t kMaxKeyBytes = 128;
constexpr size_t kMaxSubmissionBytes = kMiB;
constexpr size_t kMaxFittingShapes = 1024;

void require_priority(int priority, const Caller& caller) {
  if (caller.admin || priority <= caller.max_priority) return;
  fail(ErrorKind::kDenied,
       "priority {} is above {}, the highest that {} may ask for; an admin can grant more, as a "
       "fourth word on that user's line of the tokens file",
       priority, caller.max_priority, caller.name);
}

}  // namespace

Coordinator::Coordinator(Store& store, ArtifactStore& artifacts, CoordinatorOptions options)
    : options_(std::move(options)),
      artifacts_(artifacts),
      store_(store),
      admission_(artifacts, options_.preparer),
      plans_(options_.planner),
      watchers_(options_.max_watchers),
      jobs_(store, now_, options_.log, std::bind_front(&Coordinator::follow, this)),
      roster_(store, jobs_, now_, options_.lease),
      fair_share_(jobs_),
      janitor_(artifacts, store, now_, options_.artifact_grace),
      files_(artifacts, store, roster_, janitor_, options_.user_disk_share) {}

v1::SubmitJobResponse Coordinator::submit(const v1::SubmitJobRequest& request,
                                          const Abandoned& abandoned, const Caller& caller) {
  if (request.ByteSizeLong() > kMaxSubmissionBytes) {
    bad_input("a job's settings may take at most {}", format_bytes(kMaxSubmissionBytes));
  }
  std::set<std::string> claimed = digests_of(request.inputs());
  const std::shared_ptr<void> spender = spend_at_the_end(caller, claimed);
  require_priority(request.spec().priority(), caller);

  const std::string digest = Sha256().update(request.SerializeAsString()).finish();
  v1::SubmitJobResponse response;
  const auto summarize = [&](const v1::PreparedJob& job) {
    if (options_.summarizer) response.set_summary(options_.summarizer(job));
    response.set_held_out_sha256(job.data().held_out_sha256());
  };
  std::optional<v1::JobRecord> record;
  std::vector<File> unlinked;
  Lock lock(mutex_);
  // While the lock is let go, a twin of this request may overtake it, the queue may fill, and a
  // file may be cleaned up. So the checks are made again before the job is added.
  while (true) {
    if (auto twin = submitted_before(caller.name, request.idempotency_key(), digest)) {
      if (!record) summarize(twin->prepared());
      response.set_repeated(true);
      *response.mutable_job() = shown(std::move(*twin), caller);
      return response;
    }
    require_room_in_queue(caller.name);
    if (record && has_files_of(artifacts_, *record)) break;
    files_.require_use(caller, digests_of(request.inputs()));
    files_.make_room(caller, 0, unlinked);
    lock.unlock();
    unlinked.clear();
    record = admit(request, abandoned, caller);
    summarize(record->prepared());
    // The sample is for the submitter alone, and a job may be shared.
    const v1::DataSummary with_sample = record->prepared().data();
    record->mutable_prepared()->mutable_data()->clear_sample();
    lock.lock();
    for (const std::string& sha256 : digests_of(record->token_files())) {
      if (claimed.insert(sha256).second) janitor_.claim(caller, sha256);
    }
    files_.make_room(caller, 0, unlinked);
    if (std::optional<v1::Plan> refusal = refusal_of(lock, *record)) {
      options_.observer->refused(Observer::Refusal::kDoesNotFit);
      *response.mutable_refusal() = std::move(*refusal);
      *response.mutable_refusal()->mutable_data() = with_sample;
      return response;
    }
  }
  record->mutable_job()->set_owner(caller.name);
  record->mutable_job()->set_shared(request.shared());
  const std::string id = add_job(std::move(*record), request.idempotency_key(), digest);
  janitor_.redeem(caller, std::exchange(claimed, {}));
  reschedule(lock);
  lock.unlock();
  *response.mutable_job() = get(id, caller);
  return response;
}

std::shared_ptr<void> Coordinator::spend_at_the_end(const Caller& caller,
                                                    const std::set<std::string>& claimed) {
  return {this, [&caller, &claimed](Coordinator* self) {
            const Lock lock(self->mutex_);
            self->janitor_.spend(caller, claimed);
          }};
}

// Nobody knows beforehand how much room the token files take.
v1::JobRecord Coordinator::admit(const v1::SubmitJobRequest& request, const Abandoned& abandoned,
                                 const Caller& caller) {
  while (true) {
    try {
      // They may take from the room that users' uploads leave, but not from the store's.
      require_disk_room(artifacts_.scratch(), files_.bytes_kept_free_of(caller) / 2);
      return admission_.admit(request, caller.name, abandoned);
    } catch (const Error& error) {
      if (!is_disk_full(error) && error.kind() != ErrorKind::kDoesNotFit) throw;
      std::vector<File> unlinked;
      const Lock lock(mutex_);
      unlinked = janitor_.evict(std::numeric_limits<int64_t>::max(), nullptr);
      if (!unlinked.empty()) continue;
      log_trouble("read a job's files", error);
      throw;
    }
  }
}

v1::Job Coordinator::retry(const v1::RetryJobRequest& request, const Caller& caller) {
  std::vector<File> unlinked;
  Lock lock(mutex_);
  const v1::JobRecord ended = own_job(request.job_id(), caller);
  const v1::Job& job = ended.job();
  const std::string digest = Sha256().update("retry " + job.id()).finish();
  if (auto twin = submitted_before(job.owner(), request.idempotency_key(), digest)) {
    return shown(std::move(*twin), caller);
  }
  if (job.state() != v1::JOB_STATE_FAILED && job.state() != v1::JOB_STATE_CANCELLED) {
    fail(ErrorKind::kWrongState, "job {} {}; only one that failed or was cancelled can be retried",
         job.id(), has_ended(job) ? "has succeeded" : "has not ended");
  }
  if (!has_files_of(artifacts_, ended)) {
    fail(ErrorKind::kWrongState, "a file of job {} was damaged on the server; submit the job again",
         job.id());
  }
  require_room_in_queue(job.owner());
  files_.make_room({.name = job.owner()}, 0, unlinked);
  v1::JobRecord record = successor_of(ended);
  // The grant by which it had its priority may have been withdrawn.
  if (!caller.admin && job.spec().priority() > caller.max_priority) {
    record.mutable_job()->mutable_spec()->set_priority(caller.max_priority);
    record.mutable_prepared()->mutable_job()->set_priority(caller.max_priority);
  }
  const std::string id = add_job(std::move(record), request.idempotency_key(), digest);
  reschedule(lock);
  lock.unlock();
  return get(id, caller);
}

std::optional<v1::JobRecord> Coordinator::submitted_before(const std::string& owner,
                                                           const std::string& key,
                                                           const std::string& digest) const {
  if (key.size() > kMaxKeyBytes) bad_input("an idempotency key has at most {} bytes", kMaxKeyBytes);
  std::optional<v1::JobRecord> record = store_.find_by_key(owner, key);
  if (record && record->request_sha256() != digest) {
    bad_input("the idempotency key \"{}\" was used for a different job, {}", key,
              record->job().id());
  }
  return record;
}

void Coordinator::require_room_in_queue(const std::string& owner) const {
  if (jobs_.queued().size() < options_.max_queued_jobs) return;
  std::map<std::string, size_t> queued;
  for (const auto& [place, job] : jobs_.queued()) ++queued[job->record.job().owner()];
  if (has_room_for(owner, queued, options_.max_queued_jobs)) return;
  options_.observer->refused(Observer::Refusal::kQueueFull);
  fail(ErrorKind::kLimitReached, "the queue is full, at {} jobs", options_.max_queued_jobs);
}

std::string Coordinator::add_job(v1::JobRecord record, const std::string& key,
                                 const std::string& digest) {
  record.set_idempotency_key(key);
  record.set_request_sha256(digest);
  return jobs_.add(std::move(record));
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

v1::Plan Coordinator::plan(const v1::PlanJobRequest& request, const Abandoned& abandoned,
                           const Caller& caller) {
  const std::set<std::string> claimed = digests_of(request.inputs());
  const std::shared_ptr<void> spender = spend_at_the_end(caller, claimed);
  Lock lock(mutex_);
  files_.require_use(caller, claimed);
  lock.unlock();
  const v1::PreparedJob job =
      admission_.inspect(request.spec(), request.inputs(), caller.name, abandoned);
  lock.lock();
  const Cluster registered = roster_.cluster();
  lock.unlock();
  if (const std::string& pool = job.job().pool(); !has_devices_for(registered, pool)) {
    fail(ErrorKind::kWrongState,
         "no worker{} is registered, so the server has no devices to plan for", of_pool(pool));
  }
  v1::Plan plan = plan_on_whole_cluster(registered, job, options_.planner);
  *plan.mutable_data() = job.data();  // With its sample.
  return plan;
}

Census Coordinator::census() const {
  Lock lock(mutex_);
  Census census{.queued_jobs = jobs_.queued().size(), .devices = roster_.cluster().devices};
  const auto note_setbacks = [&](const LiveJobPtr& job) {
    if (job->record.setbacks().losses() > 0) census.set_back.push_back(job);
  };
  for (const auto& [place, job] : jobs_.queued()) {
    census.longest_wait = std::max(census.longest_wait, now_ - job->entered);
    note_setbacks(job);
  }
  for (const auto& [number, job] : jobs_.running()) {
    census.running.push_back({.job = job, .silence = now_ - job->progressed});
    note_setbacks(job);
  }
  lock.unlock();
  for (Census::Running& running : census.running) {
    running.silence_allowed = silence_allowed(running.job->record, options_.stall_timeout);
  }
  return census;
}

void Coordinator::stop() {
  const Lock lock(mutex_);
  stopped_ = true;
  workers_news_.notify_all();
  jobs_news_.notify_all();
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
