#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <system_error>

#include "common/error.h"
#include "common/files.h"

namespace berth {

// A write has found no room on its disk, or under its user's quota.
class DiskFull : public Error {
 public:
  explicit DiskFull(const std::string& message) : Error(ErrorKind::kSystem, message) {}
};

inline bool is_disk_full(std::error_code code) {
  return code == std::errc::no_space_on_device ||
         code == std::error_condition(EDQUOT, std::generic_category());
}
// For berth's exceptions and the standard library's.
bool is_disk_full(const std::exception& error);

// Keeps room on the disk that holds `folder` from all other writers, in a file with no name. On a
// file system that cannot allocate ahead, it keeps none.
class ReservedRoom {
 public:
  // Throws DiskFull.
  ReservedRoom(const fs::path& folder, int64_t bytes);

  void shrink_to(int64_t bytes);

 private:
  File file_;
};

// The size of all the files under `folder`, or 0 if it is absent.
int64_t bytes_in_folder(const fs::path& folder);

// What this user may still write to the disk that holds `folder`.
int64_t free_disk_bytes(const fs::path& folder);

// Throws kDoesNotFit unless the disk that holds `folder` can take `bytes` more.
void require_disk_room(const fs::path& folder, int64_t bytes);

// Empty if the disk that holds `folder` can take both amounts, and otherwise a phrase with the
// numbers. `other_bytes` is negative if more will be freed than written.
std::string lack_of_room_for_checkpoints(const fs::path& folder, int64_t checkpoint_bytes,
                                         int64_t other_bytes);

}  // namespace berth
