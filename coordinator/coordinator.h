#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "coordinator/admission.h"
#include "coordinator/census.h"
#include "coordinator/janitor.h"
#include "coordinator/job_table.h"
#include "coordinator/plan_cache.h"
#include "coordinator/roster.h"
#include "coordinator/signals.h"

namespace berth {

struct CoordinatorOptions {
  Planner planner;
  Preparer preparer;
  // Words SubmitJobResponse.summary. Optional.
  std::function<std::string(const v1::PreparedJob&)> summarizer;
  Log log;
  std::shared_ptr<Observer> observer = std::make_shared<Observer>();
  // A worker that is silent for this long is lost. It is also how long the set of workers must
  // stay the same before a queued job is failed for fitting none of them.
  std::chrono::milliseconds lease = std::chrono::seconds(15);
  size_t max_queued_jobs = 10'000;
  size_t max_workers = 2'000;
  size_t max_watchers = 1'000;
  // An attempt is ended once it has shown no progress for this long, on top of an allowance for
  // its steps, evaluations and transfers.
  std::chrono::milliseconds stall_timeout = std::chrono::minutes(10);
  // An attempt that was asked to checkpoint and halt is ended anyway after this long.
  std::chrono::milliseconds halt_timeout = std::chrono::minutes(10);
  // For how long later jobs may take devices that a waiting job could use.
  std::chrono::milliseconds backfill_window = std::chrono::minutes(5);
  // For how long a file that no job uses is kept, after it was last uploaded or asked about.
  std::chrono::milliseconds artifact_grace = std::chrono::hours(6);
  // The part of the disk that one user's files may take.
  double user_disk_share = 0.5;
  // The longest that a call waits for news. It is also at most a quarter of a lease.
  std::chrono::milliseconds longest_wait = std::chrono::seconds(2);
};

// Who makes a request. A server without tokens has one caller, a nameless admin.
struct Caller {
  std::string name;
  bool admin = false;
};

// Everything behind the API, whose calls these methods mirror; see api.proto and worker.proto. Any
// thread may call any of them. Running jobs are in the store and workers are not: after a restart,
// the workers have one lease in which to register again, and their jobs carry on.
//
// One lock guards every change. Jobs, events and logs are read from the store without it, and it is
// let go while files are read and plans are made.
class Coordinator {
 public:
  Coordinator(Store& store, ArtifactStore& artifacts, CoordinatorOptions options);

  // The caller owns the job, and has idempotency keys of its own. A full queue is kLimitReached.
  v1::SubmitJobResponse submit(const v1::SubmitJobRequest& request, const Abandoned& abandoned,
                               const Caller& caller = {});
  v1::Plan plan(const v1::PlanJobRequest& request, const Abandoned& abandoned);
  v1::Job get(const std::string& job_id) const;
  v1::ListJobsResponse list_jobs(const v1::ListJobsRequest& request) const;
  // The next few events, after a short wait if there are none yet. Nothing, if there never will be.
  std::optional<std::vector<v1::JobEvent>> events_after(const std::string& job_id,
                                                        int64_t sequence);
  // The same for its log. Unless `follow`, there is no wait, and nothing once all has been read.
  std::optional<std::vector<v1::LogLine>> logs_after(const std::string& job_id, int64_t sequence,
                                                     bool follow);
  // To be held for as long as a stream follows events or logs. Throws kLimitReached.
  [[nodiscard]] std::shared_ptr<void> admit_watcher();
  // These two throw kDenied unless the caller owns the job or is an admin.
  v1::Job cancel(const std::string& job_id, const Caller& caller = {});
  // Throws kWrongState for a job that has not ended.
  void delete_job(const std::string& job_id, const Caller& caller);
  v1::ListWorkersResponse list_workers() const;
  v1::DrainWorkerResponse drain(const v1::DrainWorkerRequest& request);
  // Copies no job's record, and reads nothing from the store.
  Census census() const;

  // Both keep the files from being cleaned up for a while. The second comes just before an
  // upload is stored.
  v1::HasArtifactsResponse has_artifacts(const v1::HasArtifactsRequest& request);
  void expect_upload(const std::string& sha256);

  void register_worker(const v1::RegisterWorkerRequest& request);
  v1::HeartbeatResponse heartbeat(const v1::HeartbeatRequest& request);
  void deregister_worker(const std::string& worker_id);
  void report(const v1::ReportAttemptRequest& request);
  void put_rendezvous(const v1::PutRendezvousRequest& request);
  v1::GetRendezvousResponse get_rendezvous(const v1::GetRendezvousRequest& request);

  // The only clock that leases and deadlines see. Its caller counts ticks rather than reading the
  // time, so that a coordinator that was itself suspended does not wake to find every worker lost.
  void pass_time(std::chrono::milliseconds elapsed);

  // Makes every call that waits, now or later, throw Stopped.
  void stop();

 private:
  using Lock = std::unique_lock<std::mutex>;

  v1::JobRecord stored_job(const std::string& job_id) const;
  v1::JobRecord own_job(const std::string& job_id, const Caller& caller) const;
  // Whether the job has more than `sequence` entries by that count, or may yet.
  bool await_entries(const std::string& job_id, int64_t sequence,
                     int64_t (v1::JobRecord::*count)() const);

  // These are called with the lock held. Those that take it may let it go for a while.
  std::optional<v1::JobRecord> submitted_before(const v1::SubmitJobRequest& request,
                                                const std::string& digest,
                                                const Caller& caller) const;
  std::optional<v1::Plan> refusal_of(Lock& lock, v1::JobRecord& record);
  void follow(const v1::JobRecord& before, const JobChange& change);
  void take_news(const v1::JobRecord& record, const v1::ReportAttemptRequest& request);
  void take_failure(v1::JobRecord record, const std::string& worker_id, v1::Failure failure);
  void lose_worker(const std::string& worker_id, std::string_view why);
  void remove_worker(const std::string& worker_id, std::string_view why, LogLevel level);
  void end_overdue_attempts();
  void note_waits_that_ran_out(Millis elapsed);
  void reschedule(Lock& lock);
  void run_round(Lock& lock);
  void apply(const std::vector<LiveJobPtr>& queued, const std::vector<LiveJobPtr>& running,
             int64_t generation, const Decisions& decisions);
  void wait_until(Lock& lock, Signals& signals, const std::string& key,
                  const std::function<bool()>& ready);

  const CoordinatorOptions options_;
  ArtifactStore& artifacts_;
  Store& store_;
  Admission admission_;
  PlanCache plans_;
  std::atomic<size_t> watchers_ = 0;

  mutable std::mutex mutex_;  // Guards all that follows, and writes to the store.
  Millis now_{0};
  JobTable jobs_;
  Roster roster_;
  Janitor janitor_;
  // Shapes that fit the devices of that generation of the roster.
  std::map<std::string, std::string> fitting_shapes_;  // Each with its precision.
  int64_t fitting_generation_ = 0;
  bool schedule_is_stale_ = true;
  bool in_round_ = false;
  bool stopped_ = false;
  std::condition_variable round_ended_;
  Signals workers_news_;  // By worker: one of its attempts began, ended or is to halt.
  Signals jobs_news_;     // By job: anything.
};

}  // namespace berth
