#include "coordinator/migrations.h"

#include <SQLiteCpp/Transaction.h>
#include <fmt/core.h>

#include <array>

namespace berth {
namespace {

// Version kFirstSchemaVersion. The blobs are protobuf messages, and the other columns are there to
// be searched.
constexpr const char* kFirstSchema = R"(
  CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    idempotency_key TEXT,
    live INTEGER NOT NULL,
    record BLOB NOT NULL,
    UNIQUE (owner, idempotency_key));
  CREATE INDEX live_jobs ON jobs (number) WHERE live;
  CREATE TABLE events (
    job INTEGER NOT NULL REFERENCES jobs (number),
    sequence INTEGER NOT NULL,
    event BLOB NOT NULL,
    PRIMARY KEY (job, sequence)) WITHOUT ROWID;
  CREATE TABLE logs (
    job INTEGER NOT NULL REFERENCES jobs (number),
    sequence INTEGER NOT NULL,
    line BLOB NOT NULL,
    PRIMARY KEY (job, sequence)) WITHOUT ROWID;
  CREATE TABLE files (
    sha256 TEXT NOT NULL,
    job INTEGER NOT NULL REFERENCES jobs (number),
    PRIMARY KEY (sha256, job)) WITHOUT ROWID;
  CREATE TABLE drained_workers (id TEXT PRIMARY KEY) WITHOUT ROWID;
)";

// Each step leads to the next version. Neither a released one nor the first schema ever changes.
constexpr std::array<void (*)(SQLite::Database&), 0> kMigrations = {};
static_assert(kFirstSchemaVersion + kMigrations.size() == kSchemaVersion);

}  // namespace

void migrate(SQLite::Database& database, int version) {
  if (version == kSchemaVersion) return;
  SQLite::Transaction transaction(database, SQLite::TransactionBehavior::IMMEDIATE);
  if (version == 0) database.exec(kFirstSchema);
  for (int from = kFirstSchemaVersion; const auto step : kMigrations) {
    if (from++ >= version) step(database);
  }
  database.exec(fmt::format("PRAGMA user_version = {}", kSchemaVersion));
  transaction.commit();
}

}  // namespace berth
