#include "coordinator/backup.h"

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>

#include <map>
#include <set>
#include <utility>

#include "common/artifact_store.h"
#include "common/disk.h"
#include "common/error.h"
#include "common/state_dir.h"
#include "coordinator/store.h"

namespace berth {
namespace {

// Running jobs replace their checkpoints, so a snapshot's may go before they are opened.
constexpr int kMostSnapshots = 20;

// What a copy of the store refers to.
struct Snapshot {
  int64_t jobs = 0;
  std::set<std::string> files;
  std::set<std::string> checkpoint_files;
};

// It reads only what every schema has, and so never migrates what it copies.
Snapshot take_snapshot(const fs::path& store, const fs::path& copy) try {
  fs::remove(copy);
  const SQLite::Database source(store.string(), SQLite::OPEN_READONLY, kStoreBusyMilliseconds);
  SQLite::Statement vacuum(source, "VACUUM INTO ?");
  vacuum.bind(1, copy.string());
  vacuum.exec();

  SQLite::Database database(copy.string());
  Snapshot snapshot{.jobs = database.execAndGet("SELECT count(*) FROM jobs").getInt64()};
  for (SQLite::Statement query(database, "SELECT sha256 FROM files"); query.executeStep();) {
    snapshot.files.insert(query.getColumn(0).getString());
  }
  for (SQLite::Statement query(database, "SELECT record FROM jobs WHERE live");
       query.executeStep();) {
    v1::JobRecord record;
    record.ParseFromString(query.getColumn(0).getString());
    for (const v1::StoredCheckpoint& checkpoint : record.checkpoints()) {
      snapshot.checkpoint_files.merge(digests_of(checkpoint));
    }
  }
  return snapshot;
} catch (const SQLite::Exception& error) {
  fail(ErrorKind::kSystem, "cannot copy {} to {}: {}", store.string(), copy.string(), error.what());
}

// Returns those that are gone or damaged.
std::set<std::string> copy_files(const Snapshot& snapshot, const fs::path& from, ArtifactStore& to,
                                 BackupSummary& summary) {
  std::set<std::string> lacking;
  const auto unless_lacking = [&](const std::string& sha256, const auto& act) {
    try {
      if (!to.has(sha256)) act();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput) throw;
      lacking.insert(sha256);
    }
  };
  // A file that is open can be read after the server has removed it.
  std::map<std::string, File> opened;
  const auto open = [&](const std::string& sha256) -> File& {
    if (!opened.contains(sha256)) opened.emplace(sha256, File::open(from / sha256));
    return opened.at(sha256);
  };
  for (const std::string& sha256 : snapshot.checkpoint_files) {
    unless_lacking(sha256, [&] { open(sha256); });
  }
  std::string buffer(kMiB, '\0');
  for (const std::string& sha256 : snapshot.files) {
    unless_lacking(sha256, [&] {
      File& file = open(sha256);
      to.put(sha256, file.size(), [&](const ByteSink& sink) {
        while (const size_t got = file.read(buffer.data(), buffer.size()))
          sink({buffer.data(), got});
      });
      summary.copied_bytes += file.size();
    });
    opened.erase(sha256);
  }
  return lacking;
}

}  // namespace

BackupSummary back_up_state(const fs::path& from, const fs::path& to) {
  if (!fs::exists(from / kStoreFile)) bad_input("{} is not a server's state folder", from.string());
  const StateDir backup = StateDir::for_backup(to, from);
  ArtifactStore artifacts(backup.artifacts(), backup.scratch(), Durability::kDurable);
  const fs::path copy = backup.scratch() / kStoreFile;
  BackupSummary summary;
  Snapshot snapshot;
  std::set<std::string> lacking;
  // A file that two snapshots in a row lack was not merely replaced.
  for (int round = 1;; ++round) {
    snapshot = take_snapshot(from / kStoreFile, copy);
    const std::set<std::string> before =
        std::exchange(lacking, copy_files(snapshot, from / kArtifactsFolder, artifacts, summary));
    if (lacking.empty() || lacking == before) break;
    if (round == kMostSnapshots) {
      fail(ErrorKind::kSystem, "the files in {} change faster than they can be copied; try again",
           from.string());
    }
  }
  File::open(copy).sync();
  rename_durably(copy, backup.path() / kStoreFile);
  artifacts.trim(-1, snapshot.files);
  if (!lacking.empty()) {
    fail(ErrorKind::kSystem,
         "{} file(s) that jobs use are missing or damaged in {}, such as {}; {} has all the rest",
         lacking.size(), from.string(), *lacking.begin(), to.string());
  }
  summary.jobs = snapshot.jobs;
  summary.files = std::ssize(snapshot.files);
  summary.bytes = bytes_in_folder(backup.artifacts());
  return summary;
}

}  // namespace berth
