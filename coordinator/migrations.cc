#include "coordinator/migrations.h"

#include <SQLiteCpp/Statement.h>
#include <SQLiteCpp/Transaction.h>
#include <SQLiteCpp/VariadicBind.h>
#include <fmt/core.h>

#include <array>

#include "common/error.h"
#include "coordinator/job_record.h"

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

// Version 3 finds jobs by name and state, and knows whose each file is. The owner is in the files'
// key, since an index for it would double the pages that each submission writes.
void add_owners_and_names(SQLite::Database& database) {
  database.exec(R"(
    ALTER TABLE jobs ADD state INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD run_name TEXT NOT NULL DEFAULT '';
    ALTER TABLE jobs ADD shared INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX jobs_by_name ON jobs (run_name);
    DROP TABLE files;
    CREATE TABLE files (
      sha256 TEXT NOT NULL,
      owner TEXT NOT NULL,
      job INTEGER NOT NULL REFERENCES jobs (number),
      bytes INTEGER NOT NULL,
      PRIMARY KEY (sha256, owner, job)) WITHOUT ROWID;
    CREATE TABLE uploads (
      owner TEXT NOT NULL,
      sha256 TEXT NOT NULL,
      PRIMARY KEY (owner, sha256)) WITHOUT ROWID;
  )");
  SQLite::Statement set_job(database, "UPDATE jobs SET state = ?, run_name = ? WHERE number = ?");
  SQLite::Statement add_file(database, "INSERT INTO files VALUES (?, ?, ?, ?)");
  const auto run = [](SQLite::Statement& statement, const auto&... values) {
    SQLite::bind(statement, values...);
    statement.exec();
    statement.reset();
  };
  for (SQLite::Statement jobs(database, "SELECT record FROM jobs"); jobs.executeStep();) {
    v1::JobRecord record;
    if (!record.ParseFromString(jobs.getColumn(0).getString())) {
      fail(ErrorKind::kSystem, "the job store holds a damaged {}", record.GetTypeName());
    }
    const v1::Job& job = record.job();
    run(set_job, int{job.state()}, job.spec().run_name(), record.number());
    for (const auto& [sha256, bytes] : file_sizes_of(record)) {
      run(add_file, sha256, job.owner(), record.number(), bytes);
    }
  }
}

// Each step leads to the next version. Neither a released one nor the first schema ever changes.
constexpr std::array kMigrations = {add_owners_and_names};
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
