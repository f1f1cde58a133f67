#include "launch/folder_lock.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "common/error.h"

namespace berth {
namespace {

bool is_still_at_its_path(const File& file) {
  struct stat opened{};
  struct stat named{};
  return ::fstat(file.descriptor(), &opened) == 0 && ::stat(file.path().c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

}  // namespace

// The lock is on a file because NFS locks a folder only against the same machine.
FolderLock::FolderLock(const fs::path& folder) {
  for (fs::path missing = folder; !fs::exists(missing); missing = missing.parent_path()) {
    made_.push_back(missing);
  }
  // The last holder may have removed the file between our opening it and our locking it.
  while (!file_ || !is_still_at_its_path(*file_)) {
    fs::create_directories(folder);
    file_ = File::create(folder / ".berth-lock");
    if (::flock(file_->descriptor(), LOCK_EX | LOCK_NB) == 0) continue;
    if (errno == EWOULDBLOCK) {
      bad_input("another `berth train` is using {}; wait for it, or choose another output_dir",
                folder.string());
    }
    failure_ = std::generic_category().message(errno);
    return;
  }
}

FolderLock::~FolderLock() {
  if (file_ && is_still_at_its_path(*file_)) ::unlink(file_->path().c_str());
  file_.reset();
  for (const fs::path& folder : made_) ::rmdir(folder.c_str());
}

}  // namespace berth
