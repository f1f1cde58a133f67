#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "coordinator/admission.h"
#include "coordinator/caller.h"
#include "coordinator/census.h"
#include "coordinator/fair_share.h"
#include "coordinator/file_keeper.h"
#include "coordinator/janitor.h"
#include "coordinator/job_table.h"
#include "coordinator/plan_cache.h"
#include "coordinator/roster.h"
#include "coordinator/seats.h"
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
  v1::Plan plan(const v1::PlanJobRequest& request, const Abandoned& abandoned,
                const Caller& caller = {});
  // `name` is an id, the start of one, or a run_name. Throws kDenied for the whole id of a job that
  // the caller may not read; by any other name, such a job is not found.
  v1::Job get(const std::string& name, const Caller& caller = {}) const;
  v1::ListJobsResponse list_jobs(const v1::ListJobsRequest& request,
                                 const Caller& caller = {}) const;
  // The next few events of a job that get() has given, after a short wait if there are none yet.
  // Nothing, if there never will be. Throws kDenied once the job is no longer shared.
  std::optional<std::vector<v1::JobEvent>> events_after(const std::string& job_id, int64_t sequence,
                                                        const Caller& caller = {});
  // The same for its log. Unless `follow`, there is no wait, and nothing once all has been read.
  std::optional<std::vector<v1::LogLine>> logs_after(const std::string& job_id, int64_t sequence,
                                                     bool follow, const Caller& caller = {});
  // To be held for as long as a stream follows events or logs. Throws kLimitReached.
  [[nodiscard]] std::shared_ptr<void> admit_watcher(const Caller& caller = {});
  // These four take any name of a job, and throw kDenied unless the caller owns it or is an admin.
  // The last two throw kWrongState for one that has not ended.
  v1::Job cancel(const std::string& name, const Caller& caller = {});
  v1::Job share(const v1::ShareJobRequest& request, const Caller& caller = {});
  v1::Job retry(const v1::RetryJobRequest& request, const Caller& caller = {});
  void delete_job(const std::string& name, const Caller& caller);
  v1::ListWorkersResponse list_workers() const;
  v1::DrainWorkerResponse drain(const v1::DrainWorkerRequest& request);
  // Copies no job's record, and reads nothing from the store.
  Census census() const;

  // Keeps those that the caller may use from being cleaned up for a while.
  v1::HasArtifactsResponse has_artifacts(const v1::HasArtifactsRequest& request,
                                         const Caller& caller = {});
  // Throws NotFound unless the file is there, and the caller may have it.
  void require_download(const std::string& sha256, const Caller& caller) const;
  // Has `receive` verify and store the file, leaving so many bytes of the disk free. Only then may
  // the caller use it. Throws kDoesNotFit if it would pass the caller's share of the disk.
  void take_upload(const std::string& sha256, int64_t size, const Caller& caller,
                   const std::function<void(int64_t kept_free)>& receive);
  // Whether a worker with that credential runs an attempt.
  bool awaits_uploads_from(const std::string& credential) const;

  // Each throws kDenied if the caller speaks for another worker.
  v1::RegisterWorkerResponse register_worker(v1::RegisterWorkerRequest request,
                                             const Caller& caller = {});
  v1::HeartbeatResponse heartbeat(const v1::HeartbeatRequest& request, const Caller& caller = {});
  void deregister_worker(const std::string& worker_id, const Caller& caller = {});
  void report(const v1::ReportAttemptRequest& request, const Caller& caller = {});
  void put_rendezvous(const v1::PutRendezvousRequest& request, const Caller& caller = {});
  v1::GetRendezvousResponse get_rendezvous(const v1::GetRendezvousRequest& request,
                                           const Caller& caller = {});

  // The only clock that leases and deadlines see. Its caller counts ticks rather than reading the
  // time, so that a coordinator that was itself suspended does not wake to find every worker lost.
  void pass_time(std::chrono::milliseconds elapsed);

  // Makes every call that waits, now or later, throw Stopped.
  void stop();

 private:
  using Lock = std::unique_lock<std::mutex>;

  // Whatever comes of a request, it then has no more need of the files that are still `claimed`.
  // The result must be dropped without the lock.
  [[nodiscard]] std::shared_ptr<void> spend_at_the_end(const Caller& caller,
                                                       const std::set<std::string>& claimed);
  v1::JobRecord admit(const v1::SubmitJobRequest& request, const Abandoned& abandoned,
                      const Caller& caller);
  v1::JobRecord readable_job(const std::string& name, const Caller& caller) const;
  v1::JobRecord own_job(const std::string& name, const Caller& caller) const;
  // With its place in the queue.
  v1::Job shown(v1::JobRecord record, const Caller& caller) const;
  // Whether the job has more than `sequence` entries by that count, or may yet.
  bool await_entries(const std::string& job_id, int64_t sequence,
                     int64_t (v1::JobRecord::*count)() const, const Caller& caller);

  // These are called with the lock held. Those that take it may let it go for a while.
  std::optional<v1::JobRecord> submitted_before(const std::string& owner, const std::string& key,
                                                const std::string& digest) const;
  void require_room_in_queue(const std::string& owner) const;
  std::string add_job(v1::JobRecord record, const std::string& key, const std::string& digest);
  void log_trouble(const std::string& what, const std::exception& error);
  void require_voice(const Caller& caller, const std::string& worker_id) const;
  LiveJobPtr own_attempt(const v1::AttemptId& attempt, const Caller& caller) const;
  std::optional<v1::Plan> refusal_of(Lock& lock, v1::JobRecord& record);
  void follow(const v1::JobRecord& before, const JobChange& change);
  void take_news(const v1::JobRecord& record, const v1::ReportAttemptRequest& request,
                 const Caller& caller);
  void take_failure(const v1::JobRecord& record, const v1::ReportAttemptRequest& request);
  // Both tell the standings of the workers. The first fills in Loss::workers_were_proven.
  void lose_attempt(const v1::JobRecord& record, Loss loss);
  void prove_workers(const v1::JobRecord& record);
  void count_against(const std::string& worker_id, const v1::Job& job);
  void lose_worker(const std::string& worker_id, std::string_view why);
  void remove_worker(const std::string& worker_id, std::string_view why, LogLevel level);
  void end_overdue_attempts();
  void note_waits_that_ran_out(Millis elapsed);
  void reschedule(Lock& lock);
  void run_round(Lock& lock);
  QueuedJob as_queued(const LiveJob& job) const;
  void publish_positions(const std::vector<LiveJobPtr>& queued, const Decisions& decisions);
  void apply(const std::vector<LiveJobPtr>& queued, const std::vector<LiveJobPtr>& running,
             int64_t generation, const Decisions& decisions);
  void wait_until(Lock& lock, Signals& signals, const std::string& key,
                  const std::function<bool()>& ready);

  const CoordinatorOptions options_;
  ArtifactStore& artifacts_;
  Store& store_;
  Admission admission_;
  PlanCache plans_;
  Seats watchers_;
  mutable std::mutex positions_mutex_;
  std::unordered_map<int64_t, int> positions_;  // In the queue, by job number.

  mutable std::mutex mutex_;  // Guards all that follows, and writes to the store.
  Millis now_{0};
  JobTable jobs_;
  Roster roster_;
  FairShare fair_share_;
  Janitor janitor_;
  FileKeeper files_;
  std::map<std::string, Millis> troubles_;  // When each may next be logged.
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
