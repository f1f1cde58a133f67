#include "coordinator/disk_reserve.h"

#include <fcntl.h>

#include <algorithm>

#include "common/units.h"

namespace berth {
namespace {

constexpr int64_t kLargestReserve = 16 * kMiB;
constexpr int64_t kDraw = 256 * kKiB;

int64_t reserved_bytes(const fs::path& file) {
  return fs::exists(file) ? static_cast<int64_t>(fs::file_size(file)) : 0;
}

}  // namespace

void DiskReserve::refill() const {
  const fs::space_info disk = fs::space(file_.parent_path());
  const int64_t wanted = std::min(kLargestReserve, static_cast<int64_t>(disk.capacity / 16));
  if (reserved_bytes(file_) >= wanted || static_cast<int64_t>(disk.available) < 2 * wanted) return;
  // If another writer wins the race for the room, the next call tries again.
  ::posix_fallocate(File::create(file_).descriptor(), 0, wanted);
}

bool DiskReserve::draw() const {
  const int64_t bytes = reserved_bytes(file_);
  if (bytes > 0) fs::resize_file(file_, std::max<int64_t>(bytes - kDraw, 0));
  return bytes > 0;
}

}  // namespace berth
