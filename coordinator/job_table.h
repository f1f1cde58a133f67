#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/log.h"
#include "coordinator/scheduler.h"
#include "coordinator/setbacks.h"
#include "coordinator/store.h"

namespace berth {

inline constexpr int kKeptCheckpoints = 2;

// A job that has not ended. It never changes, but is replaced, so it may be read without a lock.
struct LiveJob {
  v1::JobRecord record;
  std::string shape;
  // When it entered its state, last showed progress, and was asked to halt. A restart of the
  // coordinator sets all three to the time of the restart.
  Millis entered{0};
  Millis progressed{0};
  Millis asked_to_halt{0};
};
using LiveJobPtr = std::shared_ptr<const LiveJob>;

// The states of jobs, and every move between them:
//
//   QUEUED -> RUNNING -> SUCCEEDED        QUEUED, RUNNING -> FAILED or CANCELLED
//   RUNNING -> QUEUED, when an attempt is lost, is halted, or finds too little memory or disk
//
// Each move takes a copy of the record, and reaches the store before it is seen in memory, so one
// that throws has changed nothing. Jobs that have ended live only in the store. For one thread at
// a time.
class JobTable {
 public:
  // Told of each change once it is made. `before` is empty for a new job.
  using Listener = std::function<void(const v1::JobRecord& before, const JobChange& change)>;
  // The negated priority and the job's number, so that the first to be served comes first.
  using Place = std::pair<int64_t, int64_t>;

  // `now` is the coordinator's clock, and must outlive the table.
  JobTable(Store& store, const Millis& now, Log log, Listener listener);

  const std::map<Place, LiveJobPtr>& queued() const { return queued_; }
  // By job number.
  const std::map<int64_t, LiveJobPtr>& running() const { return running_; }
  // Null if the job has ended, or never was.
  LiveJobPtr find_live(const std::string& job_id) const;
  // Throws NotFound if that attempt is not running.
  LiveJobPtr find_running(const v1::AttemptId& attempt) const;

  // Gives the job its id and number, and returns the id.
  std::string add(v1::JobRecord record);
  void cancel(v1::JobRecord record);
  // For a job in any state.
  void share(v1::JobRecord record, bool shared);

  // For queued jobs. The first makes one write for them all.
  void wait(std::span<const std::pair<LiveJobPtr, Wait>> waits);
  void start(v1::JobRecord record, const Start& placement, const std::vector<std::string>& workers);
  void refuse(v1::JobRecord record, const v1::Plan& refusal);

  // For running jobs, which carry on.
  void put_rendezvous(v1::JobRecord record, const std::string& key, const std::string& value);
  void add_progress(v1::JobRecord record, const v1::ProgressBatch& batch);
  void add_logs(v1::JobRecord record, const std::string& worker_id, const v1::LogBatch& batch);
  // Its step must be above the record's last_checkpoint.
  void add_checkpoint(v1::JobRecord record, const v1::StoredCheckpoint& checkpoint);
  void ask_to_halt(v1::JobRecord record, const std::string& reason);
  // Starts the watchdog's count afresh, and writes nothing.
  void excuse_silence(const LiveJob& job);

  // For running jobs, whose attempt is then over.
  void succeed(v1::JobRecord record, const v1::Success& success);
  void fail(v1::JobRecord record, const v1::Failure& failure);
  // Queues the job again, unless count_loss() finds that it keeps ending its own attempts.
  void lose(v1::JobRecord record, const Loss& loss);
  // Queues it again after an attempt that was short of room on that worker.
  void put_back(v1::JobRecord record, const std::string& worker_id, const v1::Shortage& shortage);
  // Queues it again after a halt. `outcome` says how that went.
  void halted(v1::JobRecord record, const std::string& outcome);

 private:
  void enter(v1::JobRecord record, v1::JobState state, v1::StateChange change = {});
  void commit(JobChange change) { commit_all({&change, 1}); }
  void commit_all(std::span<JobChange> changes);
  void remember(v1::JobRecord record);

  Store& store_;
  const Millis& now_;
  Log log_;
  Listener listener_;
  int64_t last_number_;
  std::unordered_map<std::string, LiveJobPtr> by_id_;
  std::map<Place, LiveJobPtr> queued_;
  std::map<int64_t, LiveJobPtr> running_;
};

}  // namespace berth
