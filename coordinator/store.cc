#include "coordinator/store.h"

#include "common/error.h"

namespace berth {
namespace {

// `record` and `event` are protobuf messages. The other columns are there to be searched.
constexpr const char* kSchema = R"(
  CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    idempotency_key TEXT UNIQUE,
    live INTEGER NOT NULL,
    record BLOB NOT NULL);
  CREATE INDEX live_jobs ON jobs (number) WHERE live;
  CREATE TABLE events (
    job INTEGER NOT NULL REFERENCES jobs (number),
    sequence INTEGER NOT NULL,
    event BLOB NOT NULL,
    PRIMARY KEY (job, sequence)) WITHOUT ROWID;
)";

template <typename Message>
std::vector<Message> read_messages(Statement& query) {
  std::vector<Message> messages;
  while (query.step()) {
    const std::string_view bytes = query.bytes(0);
    if (!messages.emplace_back().ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      fail(ErrorKind::kSystem, "the job store holds a damaged {}", messages.back().GetTypeName());
    }
  }
  return messages;
}

std::optional<v1::JobRecord> read_record(Statement& query) {
  std::vector<v1::JobRecord> records = read_messages<v1::JobRecord>(query);
  if (records.empty()) return std::nullopt;
  return std::move(records.front());
}

int64_t read_integer(Statement query) { return query.step() ? query.integer(0) : 0; }

}  // namespace

Store::Store(const fs::path& file, Durability durability) : database_(file) {
  const int64_t version = read_integer(database_.prepare("PRAGMA user_version"));
  if (version > kSchemaVersion) {
    bad_input("{} was written by a newer berth: its schema is version {}, and this one reads {}",
              file.string(), version, kSchemaVersion);
  }
  database_.execute(durability == Durability::kDurable ? "PRAGMA synchronous = FULL"
                                                       : "PRAGMA synchronous = OFF");
  // The kernel caches the file anyway. A cache of our own would grow with the number of events.
  database_.execute("PRAGMA journal_mode = WAL; PRAGMA cache_size = 16");
  if (version == 0) {
    Transaction transaction(database_);
    database_.execute(kSchema);
    database_.execute(fmt::format("PRAGMA user_version = {}", kSchemaVersion).c_str());
    transaction.commit();
  }
}

void Store::save(const v1::JobRecord& record, std::span<const v1::JobEvent> events) {
  Transaction transaction(database_);
  database_
      .prepare(
          "INSERT INTO jobs VALUES (?, ?, nullif(?, ''), ?, ?) "
          "ON CONFLICT (number) DO UPDATE SET live = excluded.live, record = excluded.record")
      .bind(record.number())
      .bind(record.job().id())
      .bind(record.idempotency_key())
      .bind(has_ended(record.job()) ? 0 : 1)
      .bind(Blob{record.SerializeAsString()})
      .step();
  for (const v1::JobEvent& event : events) {
    database_.prepare("INSERT INTO events VALUES (?, ?, ?)")
        .bind(record.number())
        .bind(event.sequence())
        .bind(Blob{event.SerializeAsString()})
        .step();
  }
  transaction.commit();
}

std::optional<v1::JobRecord> Store::find(const std::string& job_id) const {
  return read_record(database_.prepare("SELECT record FROM jobs WHERE id = ?").bind(job_id));
}

std::optional<v1::JobRecord> Store::find_by_key(const std::string& idempotency_key) const {
  return read_record(
      database_.prepare("SELECT record FROM jobs WHERE idempotency_key = ?").bind(idempotency_key));
}

std::vector<v1::JobRecord> Store::live_jobs() const {
  Statement query = database_.prepare("SELECT record FROM jobs WHERE live");
  return read_messages<v1::JobRecord>(query);
}

std::vector<v1::JobRecord> Store::jobs_before(int64_t number, int limit) const {
  return read_messages<v1::JobRecord>(
      database_.prepare("SELECT record FROM jobs WHERE number < ? ORDER BY number DESC LIMIT ?")
          .bind(number)
          .bind(limit));
}

int64_t Store::last_number() const {
  return read_integer(database_.prepare("SELECT max(number) FROM jobs"));
}

std::vector<v1::JobEvent> Store::events_after(int64_t job_number, int64_t sequence,
                                              int limit) const {
  return read_messages<v1::JobEvent>(
      database_
          .prepare("SELECT event FROM events WHERE job = ? AND sequence > ? "
                   "ORDER BY sequence LIMIT ?")
          .bind(job_number)
          .bind(sequence)
          .bind(limit));
}

}  // namespace berth
