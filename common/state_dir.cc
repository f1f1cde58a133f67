#include "common/state_dir.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "common/error.h"
#include "common/text.h"

namespace berth {
namespace {

constexpr int kStateFormat = 1;
constexpr const char* kFormatFile = "berth.format";
// A folder in use has an id. A backup has instead that of its original.
constexpr const char* kIdFile = "berth.id";
constexpr const char* kBackupFile = "berth.backup-of";

File lock_state_dir(const fs::path& path) {
  std::error_code error;
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms::owner_all);
  ::umask(S_IRWXG | S_IRWXO);
  if (error) bad_input("cannot make the state folder {}: {}", path.string(), error.message());
  File lock = File::create(path / "berth.lock");
  if (::flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    bad_input("the state folder {} is in use: each server and worker needs its own", path.string());
  }
  return lock;
}

// The folder itself may be anyone's, such as a volume's root, so only berth's entries are closed.
void make_entries_private(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("berth.") || name.starts_with("jobs.sqlite") || name == kArtifactsFolder) {
      std::error_code anothers;  // As after a change of the user that a pod runs as.
      fs::permissions(entry, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                      anothers);
    }
  }
}

std::string contents_if_any(const fs::path& file) {
  return fs::exists(file) ? read_file(file) : "";
}

}  // namespace

StateDir::StateDir(const fs::path& path, std::string_view role)
    : StateDir(path, role, std::nullopt) {}

StateDir StateDir::for_backup(const fs::path& path, const fs::path& original) {
  if (fs::is_directory(path) && !fs::exists(path / kFormatFile)) {
    for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
      const std::string name = entry.path().filename();
      // Every user's data must not end up among files that someone may hand on.
      if (name != "lost+found" && !name.starts_with("berth."))
        bad_input("{} holds other files; choose a new folder", path.string());
    }
  }
  return {path, "server", contents_if_any(original / kIdFile)};
}

StateDir::StateDir(const fs::path& path, std::string_view role,
                   const std::optional<std::string>& backup_of)
    : path_(fs::absolute(path)), lock_(lock_state_dir(path_)) {
  const fs::path marker = path_ / kFormatFile;
  const std::string expected = fmt::format("{} {}", role, kStateFormat);
  if (!fs::exists(marker)) {
    // berth deletes from these two, so it must be the one that made them.
    for (const fs::path& folder : {artifacts(), scratch()}) {
      if (fs::exists(folder)) {
        bad_input("{} is not berth's: choose another state folder", folder.string());
      }
    }
    if (backup_of) write_and_sync(path_ / kBackupFile, *backup_of);
    const fs::path draft = path_ / "berth.format.new";
    write_and_sync(draft, expected + "\n");
    rename_durably(draft, marker);
  }
  const std::string text = read_file(marker);
  if (const std::string found = text.substr(0, text.find('\n')); found != expected) {
    bad_input("the state folder {} has the format \"{:.40}\", and this {} needs \"{}\"",
              path_.string(), found, role, expected);
  }
  if (!backup_of) {
    fs::remove(path_ / kBackupFile);
  } else if (!fs::exists(path_ / kBackupFile) || read_file(path_ / kBackupFile) != *backup_of) {
    bad_input("{} holds a server's state, or a backup of another one; choose a new folder",
              path_.string());
  }
  make_entries_private(path_);
  fs::remove_all(scratch());
  fs::create_directory(scratch());
  if (!backup_of && contents_if_any(path_ / kIdFile).empty())
    write_and_sync(path_ / kIdFile, random_hex(32));
}

std::string StateDir::id() const { return read_file(path_ / kIdFile); }

}  // namespace berth
