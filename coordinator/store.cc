#include "coordinator/store.h"

#include "common/error.h"
#include "coordinator/migrations.h"

namespace berth {
namespace {

// The kernel caches the file anyway. A cache of our own would grow with the number of events.
constexpr const char* kSmallCache = "PRAGMA cache_size = 6";

std::optional<v1::JobRecord> only_one(std::vector<v1::JobRecord> records) {
  if (records.empty()) return std::nullopt;
  return std::move(records.front());
}

int64_t read_integer(Statement query) { return query.step() ? query.integer(0) : 0; }

}  // namespace

Store::Store(const fs::path& file, Durability durability) : writer_(file), reader_(file) {
  const int64_t version = read_integer(writer_.prepare("PRAGMA user_version"));
  if (version > kSchemaVersion) {
    bad_input("{} was written by a newer berth: its schema is version {}, and this one reads {}",
              file.string(), version, kSchemaVersion);
  }
  if (version != 0 && version < kFirstSchemaVersion) {
    bad_input(
        "{} was written before berth 0.4.0: its schema is version {}, and the oldest that can be "
        "read is {}. Start with an empty state folder",
        file.string(), version, kFirstSchemaVersion);
  }
  writer_.execute(durability == Durability::kDurable ? "PRAGMA synchronous = FULL"
                                                     : "PRAGMA synchronous = OFF");
  writer_.execute("PRAGMA journal_mode = WAL");
  writer_.execute(kSmallCache);
  migrate(writer_, static_cast<int>(version));
  reader_.execute(kSmallCache);
}

void Store::save(std::span<const JobChange> changes) {
  Transaction transaction(writer_);
  for (const JobChange& change : changes) write(change);
  transaction.commit();
}

void Store::write(const JobChange& change) {
  const v1::JobRecord& record = change.record;
  const int64_t number = record.number();
  writer_
      .prepare(
          "INSERT INTO jobs VALUES (?, ?, ?, nullif(?, ''), ?, ?) "
          "ON CONFLICT (number) DO UPDATE SET live = excluded.live, record = excluded.record")
      .bind(number)
      .bind(record.job().id())
      .bind(record.job().owner())
      .bind(record.idempotency_key())
      .bind(has_ended(record.job()) ? 0 : 1)
      .bind(Blob{record.SerializeAsString()})
      .run();
  const auto append = [&](const char* sql, const auto& entries) {
    for (const auto& entry : entries) {
      const std::string bytes = entry.SerializeAsString();
      writer_.prepare(sql).bind(number).bind(entry.sequence()).bind(Blob{bytes}).run();
    }
  };
  append("INSERT INTO events VALUES (?, ?, ?)", change.events);
  append("INSERT INTO logs VALUES (?, ?, ?)", change.lines);
  if (!change.lines.empty() && record.last_log() > kMaxLogLines) {
    writer_.prepare("DELETE FROM logs WHERE job = ? AND sequence <= ?")
        .bind(number)
        .bind(record.last_log() - kMaxLogLines)
        .run();
  }
  for (const std::string& sha256 : change.files_added) {
    writer_.prepare("INSERT INTO files VALUES (?, ?)").bind(sha256).bind(number).run();
  }
  for (const std::string& sha256 : change.files_dropped) drop_file(sha256, number);
}

void Store::drop_file(const std::string& sha256, int64_t job_number) {
  writer_.prepare("DELETE FROM files WHERE sha256 = ? AND job = ?")
      .bind(sha256)
      .bind(job_number)
      .run();
}

void Store::erase(const v1::JobRecord& record) {
  Transaction transaction(writer_);
  for (const std::string& sha256 : files_of(record)) drop_file(sha256, record.number());
  for (const char* sql : {"DELETE FROM events WHERE job = ?", "DELETE FROM logs WHERE job = ?",
                          "DELETE FROM jobs WHERE number = ?"}) {
    writer_.prepare(sql).bind(record.number()).run();
  }
  transaction.commit();
}

void Store::set_drained(std::span<const std::string> worker_ids, bool drained) {
  const char* sql = drained ? "INSERT OR IGNORE INTO drained_workers VALUES (?)"
                            : "DELETE FROM drained_workers WHERE id = ?";
  Transaction transaction(writer_);
  for (const std::string& id : worker_ids) writer_.prepare(sql).bind(id).run();
  transaction.commit();
}

template <typename Message, typename... Values>
std::vector<Message> Store::read(const char* sql, const Values&... values) const {
  const std::lock_guard lock(reader_mutex_);
  Statement query = reader_.prepare(sql);
  (query.bind(values), ...);
  std::vector<Message> messages;
  while (query.step()) messages.push_back(query.message<Message>(0));
  return messages;
}

std::optional<v1::JobRecord> Store::find(const std::string& job_id) const {
  return only_one(read<v1::JobRecord>("SELECT record FROM jobs WHERE id = ?", job_id));
}

std::optional<v1::JobRecord> Store::find_by_key(const std::string& owner,
                                                const std::string& idempotency_key) const {
  return only_one(read<v1::JobRecord>(
      "SELECT record FROM jobs WHERE owner = ? AND idempotency_key = ?", owner, idempotency_key));
}

std::vector<v1::JobRecord> Store::live_jobs() const {
  return read<v1::JobRecord>("SELECT record FROM jobs WHERE live");
}

std::vector<v1::JobRecord> Store::jobs_before(int64_t number, int limit) const {
  return read<v1::JobRecord>(
      "SELECT record FROM jobs WHERE number < ? ORDER BY number DESC LIMIT ?", number, limit);
}

int64_t Store::last_number() const {
  const std::lock_guard lock(reader_mutex_);
  return read_integer(reader_.prepare("SELECT max(number) FROM jobs"));
}

std::vector<v1::JobEvent> Store::events_after(const std::string& job_id, int64_t sequence,
                                              int limit) const {
  return read<v1::JobEvent>(
      "SELECT event FROM events WHERE job = (SELECT number FROM jobs WHERE id = ?) "
      "AND sequence > ? ORDER BY sequence LIMIT ?",
      job_id, sequence, limit);
}

std::vector<v1::LogLine> Store::logs_after(const std::string& job_id, int64_t sequence,
                                           int limit) const {
  return read<v1::LogLine>(
      "SELECT line FROM logs WHERE job = (SELECT number FROM jobs WHERE id = ?) "
      "AND sequence > ? ORDER BY sequence LIMIT ?",
      job_id, sequence, limit);
}

bool Store::is_used(const std::string& sha256) const {
  const std::lock_guard lock(reader_mutex_);
  return reader_.prepare("SELECT 1 FROM files WHERE sha256 = ? LIMIT 1").bind(sha256).step();
}

std::set<std::string> Store::drained_workers() const {
  const std::lock_guard lock(reader_mutex_);
  std::set<std::string> ids;
  for (Statement rows = reader_.prepare("SELECT id FROM drained_workers"); rows.step();) {
    ids.emplace(rows.bytes(0));
  }
  return ids;
}

}  // namespace berth
