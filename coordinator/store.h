#ifndef BERTH_COORDINATOR_STORE_H_
#define BERTH_COORDINATOR_STORE_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "berth/v1/internal.pb.h"
#include "common/artifact_store.h"
#include "coordinator/sqlite.h"

namespace berth {

inline bool has_ended(const v1::Job& job) {
  return job.state() != v1::JOB_STATE_QUEUED && job.state() != v1::JOB_STATE_RUNNING;
}

// Every job and every event, in one SQLite file. Its memory is the same however many there are.
// For one thread at a time.
class Store {
 public:
  static constexpr int kSchemaVersion = 1;

  // Throws kBadInput for a file of a later schema, and leaves that file alone.
  Store(const fs::path& file, Durability durability);

  // Writes the job and its new events together or not at all, and returns once they are on disk.
  void save(const v1::JobRecord& record, std::span<const v1::JobEvent> events);

  std::optional<v1::JobRecord> find(const std::string& job_id) const;
  std::optional<v1::JobRecord> find_by_key(const std::string& idempotency_key) const;
  // Those that have not ended.
  std::vector<v1::JobRecord> live_jobs() const;
  // Newest first.
  std::vector<v1::JobRecord> jobs_before(int64_t number, int limit) const;
  // 0 while there are no jobs.
  int64_t last_number() const;

  std::vector<v1::JobEvent> events_after(int64_t job_number, int64_t sequence, int limit) const;

 private:
  Database database_;
};

}  // namespace berth

#endif  // BERTH_COORDINATOR_STORE_H_
