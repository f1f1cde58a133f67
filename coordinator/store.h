#pragma once

#include <SQLiteCpp/Database.h>

#include <functional>
#include <limits>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/artifact_store.h"
#include "coordinator/disk_reserve.h"
#include "coordinator/job_record.h"

namespace berth {

// In a server's state folder.
inline constexpr const char* kStoreFile = "jobs.sqlite";
// Connections lock each other out only for moments, as when the log is reset.
inline constexpr int kStoreBusyMilliseconds = 5000;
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

// Each part that is set leaves out the jobs that differ.
struct JobFilter {
  std::optional<std::string> reader;  // The job is theirs, or is shared.
  std::optional<std::string> owner;
  std::optional<std::string> run_name;
  std::optional<std::string> id_prefix;
  std::set<int> states;
  int64_t before_number = std::numeric_limits<int64_t>::max();
};

// A file that a user has sent, and no job of theirs may yet use.
struct Upload {
  std::string user;
  std::string sha256;
};

// Every job, event and log, in one SQLite file. Its memory is the same however many there are. One
// thread at a time may write. Any may read meanwhile, and does not wait for the write. Every
// failure of the file throws kSystem, naming it.
class Store {
 public:
  // Migrates a file of an earlier schema. Throws kBadInput for a later one, or one that was never
  // released, and leaves it alone.
  Store(const fs::path& file, Durability durability);

  // Each of these writes all or nothing, and returns once that is on disk.
  void save(std::span<const JobChange> changes);
  void erase(const v1::JobRecord& record);
  void set_drained(std::span<const std::string> worker_ids, bool drained);
  void add_upload(const Upload& upload);
  void remove_uploads(std::span<const Upload> uploads);

  // For writes by which people get out of a full disk: calls `write` again with more of the room
  // that the store keeps back, for as long as it finds the disk full.
  void drawing_on_reserve(const std::function<void()>& write);
  // Keeps that room back again, once the disk has it.
  void refill_reserve() const;

  std::optional<v1::JobRecord> find(const std::string& job_id) const;
  std::optional<v1::JobRecord> find_by_key(const std::string& owner,
                                           const std::string& idempotency_key) const;
  // Those that have not ended.
  std::vector<v1::JobRecord> live_jobs() const;
  // Newest first.
  std::vector<v1::JobRecord> jobs(const JobFilter& filter, int limit) const;
  // 0 while there are no jobs.
  int64_t last_number() const;

  std::vector<v1::JobEvent> events_after(const std::string& job_id, int64_t sequence,
                                         int limit) const;
  std::vector<v1::LogLine> logs_after(const std::string& job_id, int64_t sequence, int limit) const;
  // Whether any job uses the artifact.
  bool is_used(const std::string& sha256) const;
  // The same for the owner's jobs, but for the one of that number.
  bool is_used_by(const std::string& owner, const std::string& sha256, int64_t except = 0) const;
  std::vector<v1::JobRecord> shared_jobs_using(const std::string& sha256) const;
  // A file that several of the owner's jobs use counts once. This reads every job's rows.
  int64_t bytes_used_by(const std::string& owner) const;
  std::vector<Upload> uploads() const;
  std::set<std::string> drained_workers() const;

 private:
  void open(const fs::path& file, Durability durability);
  void transact(const std::function<void()>& changes);
  void write(const JobChange& change);
  void drop_file(const std::string& sha256, const v1::JobRecord& record);
  // The first column of every row, or for an Upload the first two.
  template <typename Column, typename... Values>
  std::vector<Column> read(const char* sql, const Values&... values) const;

  std::optional<DiskReserve> reserve_;
  SQLite::Database writer_;
  mutable std::mutex reader_mutex_;
  SQLite::Database reader_;
};

}  // namespace berth
