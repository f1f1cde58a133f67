#pragma once

#include <SQLiteCpp/Database.h>

#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/artifact_store.h"
#include "coordinator/job_record.h"

namespace berth {

// A job keeps this many of its newest lines.
inline constexpr int kMaxLogLines = 5000;

// A job as it now is, and what is new about it.
struct JobChange {
  v1::JobRecord record;
  std::vector<v1::JobEvent> events;
  std::vector<v1::LogLine> lines;
  // By digest.
  std::vector<std::string> files_added;
  std::vector<std::string> files_dropped;
};

// Every job, event and log, in one SQLite file. Its memory is the same however many there are. One
// thread at a time may write. Any may read meanwhile, and does not wait for the write. Every
// failure of the file throws kSystem, naming it.
class Store {
 public:
  // Migrates a file of an earlier schema. Throws kBadInput for a later one, or one that was never
  // released, and leaves it alone.
  Store(const fs::path& file, Durability durability);

  // Each of these three writes all or nothing, and returns once that is on disk.
  void save(std::span<const JobChange> changes);
  void erase(const v1::JobRecord& record);
  void set_drained(std::span<const std::string> worker_ids, bool drained);

  std::optional<v1::JobRecord> find(const std::string& job_id) const;
  std::optional<v1::JobRecord> find_by_key(const std::string& owner,
                                           const std::string& idempotency_key) const;
  // Those that have not ended.
  std::vector<v1::JobRecord> live_jobs() const;
  // Newest first.
  std::vector<v1::JobRecord> jobs_before(int64_t number, int limit) const;
  // 0 while there are no jobs.
  int64_t last_number() const;

  std::vector<v1::JobEvent> events_after(const std::string& job_id, int64_t sequence,
                                         int limit) const;
  std::vector<v1::LogLine> logs_after(const std::string& job_id, int64_t sequence, int limit) const;
  // Whether any job uses the artifact.
  bool is_used(const std::string& sha256) const;
  std::set<std::string> drained_workers() const;

 private:
  void transact(const std::function<void()>& changes);
  void write(const JobChange& change);
  void drop_file(const std::string& sha256, int64_t job_number);
  // The first column of every row.
  template <typename Column, typename... Values>
  std::vector<Column> read(const char* sql, const Values&... values) const;

  SQLite::Database writer_;
  mutable std::mutex reader_mutex_;
  SQLite::Database reader_;
};

}  // namespace berth
