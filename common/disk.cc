#include "common/disk.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace berth {

bool is_disk_full(const std::exception& error) {
  const auto* standard = dynamic_cast<const std::system_error*>(&error);
  return standard != nullptr ? is_disk_full(standard->code())
                             : dynamic_cast<const DiskFull*>(&error) != nullptr;
}

ReservedRoom::ReservedRoom(const fs::path& folder, int64_t bytes)
    : file_(File::create(folder / (".berth-room-" + random_hex(6)))) {
  fs::remove(file_.path());
  file_.allocate(bytes);
}

void ReservedRoom::shrink_to(int64_t bytes) {
  if (bytes < file_.size()) file_.resize(bytes);
}

int64_t bytes_in_folder(const fs::path& folder) {
  if (!fs::is_directory(folder)) return 0;
  int64_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) bytes += static_cast<int64_t>(entry.file_size());
  }
  return bytes;
}

int64_t free_disk_bytes(const fs::path& folder) {
  return static_cast<int64_t>(fs::space(folder).available);
}

void require_disk_room(const fs::path& folder, int64_t bytes) {
  const int64_t available = free_disk_bytes(folder);
  if (bytes > available) {
    fail(ErrorKind::kDoesNotFit, "the disk that holds {} has {} free, and the job needs {} there",
         folder.string(), format_bytes(available), format_bytes(bytes));
  }
}

std::string lack_of_room_for_checkpoints(const fs::path& folder, int64_t checkpoint_bytes,
                                         int64_t other_bytes) {
  const int64_t room = free_disk_bytes(folder) - other_bytes;
  if (checkpoint_bytes <= room) return "";
  return fmt::format("checkpoints need {}, and the disk that holds {} has {} to spare",
                     format_bytes(checkpoint_bytes), folder.string(),
                     format_bytes(std::max<int64_t>(room, 0)));
}

}  // namespace berth
