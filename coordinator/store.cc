#include "coordinator/store.h"

#include <SQLiteCpp/Statement.h>
#include <SQLiteCpp/Transaction.h>
#include <fmt/format.h>
#include <sqlite3.h>

#include "common/disk.h"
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

[[noreturn]] void fail_to_use(const std::string& file, const SQLite::Exception& error) {
  const std::string message = fmt::format("cannot use the job store {}: {}", file, error.what());
  // A quota, or no room for the log's index, comes out as an I/O error.
  if (error.getErrorCode() == SQLITE_FULL || error.getErrorCode() == SQLITE_IOERR) {
    throw DiskFull(message);
  }
  throw Error(ErrorKind::kSystem, message);
}

// Fills each '?' with a value. A message becomes a blob, and a list fills several.
template <typename... Values>
SQLite::Statement prepare(const SQLite::Database& database, const char* sql,
                          const Values&... values) {
  SQLite::Statement statement(database, sql);
  int place = 0;
  [[maybe_unused]] const auto bind = [&]<typename Value>(const Value& value) {
    if constexpr (std::is_base_of_v<google::protobuf::Message, Value>) {
      const std::string bytes = value.SerializeAsString();
      statement.bind(++place, bytes.data(), static_cast<int>(bytes.size()));
    } else if constexpr (std::is_same_v<Value, std::vector<std::string>>) {
      for (const std::string& text : value) statement.bind(++place, text);
    } else {
      statement.bind(++place, value);
    }
  };
  (bind(values), ...);
  return statement;
}

}  // namespace

Store::Store(const fs::path& file, Durability durability) try
    : writer_(file.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, kStoreBusyMilliseconds),
      reader_(file.string(), SQLite::OPEN_READWRITE, kStoreBusyMilliseconds) {
  if (durability == Durability::kDurable) reserve_.emplace(file.parent_path() / "berth.reserve");
  // Even reading a store needs some room.
  drawing_on_reserve([&] { open(file, durability); });
  refill_reserve();
} catch (const SQLite::Exception& error) {
  fail_to_use(file, error);
}

void Store::open(const fs::path& file, Durability durability) try {
  const int version = writer_.execAndGet("PRAGMA user_version");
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
  writer_.exec(durability == Durability::kDurable ? "PRAGMA synchronous = FULL"
                                                  : "PRAGMA synchronous = OFF");
  writer_.exec("PRAGMA journal_mode = WAL");
  writer_.exec(kSmallCache);
  // Debian's default writes every freed page anew, so deleting a job would need room for all of it.
  writer_.exec("PRAGMA secure_delete = FAST");
  migrate(writer_, version);
  reader_.exec(kSmallCache);
} catch (const SQLite::Exception& error) {
  fail_to_use(file, error);
}

void Store::transact(const std::function<void()>& changes) {
  try {
    SQLite::Transaction transaction(writer_, SQLite::TransactionBehavior::IMMEDIATE);
    changes();
    transaction.commit();
  } catch (const SQLite::Exception& error) {
    fail_to_use(writer_.getFilename(), error);
  }
}

void Store::save(std::span<const JobChange> changes) {
  transact([&] {
    for (const JobChange& change : changes) write(change);
  });
}

void Store::write(const JobChange& change) {
  const v1::JobRecord& record = change.record;
  const v1::Job& job = record.job();
  const int64_t number = record.number();
  prepare(writer_,
          "INSERT INTO jobs VALUES (?, ?, ?, nullif(?, ''), ?, ?, ?, ?, ?) ON CONFLICT (number) DO "
          "UPDATE SET live = excluded.live, record = excluded.record, state = excluded.state, "
          "shared = excluded.shared",
          number, job.id(), job.owner(), record.idempotency_key(), has_ended(job) ? 0 : 1, record,
          int{job.state()}, job.spec().run_name(), job.shared() ? 1 : 0)
      .exec();
  for (const v1::JobEvent& event : change.events) {
    prepare(writer_, "INSERT INTO events VALUES (?, ?, ?)", number, event.sequence(), event).exec();
  }
  for (const v1::LogLine& line : change.lines) {
    prepare(writer_, "INSERT INTO logs VALUES (?, ?, ?)", number, line.sequence(), line).exec();
  }
  if (!change.lines.empty() && record.last_log() > kMaxLogLines) {
    const int64_t too_old = record.last_log() - kMaxLogLines;
    prepare(writer_, "DELETE FROM logs WHERE job = ? AND sequence <= ?", number, too_old).exec();
  }
  if (!change.files_added.empty()) {
    const std::map<std::string, int64_t> sizes = file_sizes_of(record);
    for (const std::string& sha256 : change.files_added) {
      prepare(writer_, "INSERT INTO files VALUES (?, ?, ?, ?)", sha256, job.owner(), number,
              sizes.at(sha256))
          .exec();
    }
  }
  for (const std::string& sha256 : change.files_dropped) drop_file(sha256, record);
}

void Store::drop_file(const std::string& sha256, const v1::JobRecord& record) {
  prepare(writer_, "DELETE FROM files WHERE sha256 = ? AND owner = ? AND job = ?", sha256,
          record.job().owner(), record.number())
      .exec();
}

void Store::erase(const v1::JobRecord& record) {
  transact([&] {
    for (const std::string& sha256 : files_of(record)) drop_file(sha256, record);
    for (const char* sql : {"DELETE FROM events WHERE job = ?", "DELETE FROM logs WHERE job = ?",
                            "DELETE FROM jobs WHERE number = ?"}) {
      prepare(writer_, sql, record.number()).exec();
    }
  });
}

void Store::set_drained(std::span<const std::string> worker_ids, bool drained) {
  const char* sql = drained ? "INSERT OR IGNORE INTO drained_workers VALUES (?)"
                            : "DELETE FROM drained_workers WHERE id = ?";
  transact([&] {
    for (const std::string& id : worker_ids) prepare(writer_, sql, id).exec();
  });
}

void Store::add_upload(const Upload& upload) {
  transact([&] {
    prepare(writer_, "INSERT OR IGNORE INTO uploads VALUES (?, ?)", upload.user, upload.sha256)
        .exec();
  });
}

void Store::remove_uploads(std::span<const Upload> uploads) {
  transact([&] {
    for (const Upload& upload : uploads) {
      prepare(writer_, "DELETE FROM uploads WHERE owner = ? AND sha256 = ?", upload.user,
              upload.sha256)
          .exec();
    }
  });
}

void Store::drawing_on_reserve(const std::function<void()>& write) {
  while (true) {
    try {
      return write();
    } catch (const DiskFull&) {
      if (!reserve_ || !reserve_->draw()) throw;
    }
  }
}

void Store::refill_reserve() const {
  if (reserve_) reserve_->refill();
}

template <typename Column, typename... Values>
std::vector<Column> Store::read(const char* sql, const Values&... values) const {
  const std::lock_guard lock(reader_mutex_);
  std::vector<Column> rows;
  try {
    for (SQLite::Statement query = prepare(reader_, sql, values...); query.executeStep();) {
      const SQLite::Column cell = query.getColumn(0);
      if constexpr (std::is_same_v<Column, int64_t>) {
        rows.push_back(cell.getInt64());
      } else if constexpr (std::is_same_v<Column, std::string>) {
        rows.push_back(cell.getString());
      } else if constexpr (std::is_same_v<Column, Upload>) {
        rows.push_back({cell.getString(), query.getColumn(1).getString()});
      } else if (!rows.emplace_back().ParseFromString(cell.getString())) {
        fail(ErrorKind::kSystem, "the job store holds a damaged {}", rows.back().GetTypeName());
      }
    }
  } catch (const SQLite::Exception& error) {
    fail_to_use(reader_.getFilename(), error);
  }
  return rows;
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

std::vector<v1::JobRecord> Store::jobs(const JobFilter& filter, int limit) const {
  std::string sql = "SELECT record FROM jobs WHERE number < ?";
  std::vector<std::string> texts;
  const auto require = [&](const char* condition, const std::optional<std::string>& text) {
    if (!text) return;
    sql += fmt::format(" AND {}", condition);
    texts.push_back(*text);
  };
  require("(owner = ? OR shared)", filter.reader);
  require("owner = ?", filter.owner);
  require("run_name = ?", filter.run_name);
  if (filter.id_prefix) {
    require("id >= ?", filter.id_prefix);
    require("id < ?", *filter.id_prefix + "g");  // Ids are hexadecimal.
  }
  if (!filter.states.empty())
    sql += fmt::format(" AND state IN ({})", fmt::join(filter.states, ","));
  sql += " ORDER BY number DESC LIMIT ?";
  return read<v1::JobRecord>(sql.c_str(), filter.before_number, texts, limit);
}

int64_t Store::last_number() const { return read<int64_t>("SELECT max(number) FROM jobs").front(); }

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
  return !read<int64_t>("SELECT 1 FROM files WHERE sha256 = ? LIMIT 1", sha256).empty();
}

bool Store::is_used_by(const std::string& owner, const std::string& sha256, int64_t except) const {
  const char* sql = "SELECT 1 FROM files WHERE sha256 = ? AND owner = ? AND job != ? LIMIT 1";
  return !read<int64_t>(sql, sha256, owner, except).empty();
}

std::vector<v1::JobRecord> Store::shared_jobs_using(const std::string& sha256) const {
  return read<v1::JobRecord>(
      "SELECT record FROM files JOIN jobs ON job = number WHERE sha256 = ? AND shared AND NOT live",
      sha256);
}

int64_t Store::bytes_used_by(const std::string& owner) const {
  return read<int64_t>(
             "SELECT sum(bytes) FROM (SELECT DISTINCT sha256, bytes FROM files WHERE owner = ?)",
             owner)
      .front();
}

std::vector<Upload> Store::uploads() const {
  return read<Upload>("SELECT owner, sha256 FROM uploads");
}

std::set<std::string> Store::drained_workers() const {
  const std::vector<std::string> ids = read<std::string>("SELECT id FROM drained_workers");
  return {ids.begin(), ids.end()};
}

}  // namespace berth
