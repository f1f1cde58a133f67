#include "common/partial_uploads.h"

#include <algorithm>
#include <atomic>

#include "common/disk.h"
#include "common/sha256.h"
#include "common/text.h"

namespace berth {

// One file's start. Several uploads may write to it, and each byte is taken from the first.
class PartialUploads::Partial {
 public:
  Partial(const fs::path& folder, int64_t size)
      : size_(size), file_(File::create(folder / ("partial-" + random_hex(16)))) {}
  Partial(const Partial&) = delete;
  Partial& operator=(const Partial&) = delete;
  ~Partial() {
    std::error_code ignored;
    fs::remove(file_.path(), ignored);
  }

  int64_t size() const { return size_; }
  int64_t received() const { return received_; }

  // `offset` is at most received().
  void write(int64_t offset, std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    bytes.remove_prefix(std::min<size_t>(received_ - offset, bytes.size()));
    file_.write_at(received_, bytes.data(), bytes.size());
    digest_.update(bytes);
    received_ += std::ssize(bytes);
  }

  // For a file that is whole.
  void move_into(ArtifactStore& store, const std::string& sha256) {
    const std::lock_guard lock(mutex_);
    if (is_stored_) return;
    if (actual_.empty()) actual_ = digest_.finish();
    require_digest(sha256, actual_);
    store.publish(file_.path(), sha256);
    is_stored_ = true;
  }

 private:
  const int64_t size_;
  std::atomic<int64_t> received_ = 0;
  std::mutex mutex_;  // Guards all that follows.
  File file_;
  Sha256 digest_;
  std::string actual_;
  bool is_stored_ = false;
};

void PartialUploads::require_storable(const std::string& sha256, int64_t size) const {
  require_sha256(sha256);
  require_storable_size(size, limits_.file_bytes);
}

int64_t PartialUploads::received(const std::string& sender, const std::string& sha256) const {
  require_sha256(sha256);
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find({sender, sha256});
  return entry == entries_.end() ? 0 : entry->second.file->received();
}

void PartialUploads::receive(const std::string& sender, const std::string& sha256, int64_t size,
                             int64_t offset, const ByteSource& source, int64_t kept_free) {
  require_storable(sha256, size);
  if (offset < 0 || offset > size)
    bad_input("offset {} is outside a file of {} bytes", offset, size);
  const Key key(sender, sha256);
  const std::shared_ptr<Partial> file = join(key, size, offset, kept_free);
  try {
    source([&](std::string_view bytes) {
      require_length_within(sha256, size, offset + std::ssize(bytes));
      file->write(offset, bytes);
      offset += std::ssize(bytes);
    });
    if (offset == size) file->move_into(store_, sha256);
  } catch (...) {
    leave(key, file, /*worth_keeping=*/false);
    throw;
  }
  leave(key, file, /*worth_keeping=*/offset < size && file->received() > 0);
  require_whole_length(sha256, size, offset);
}

void PartialUploads::pass_time(std::chrono::milliseconds elapsed,
                               const std::function<bool(const std::string&)>& has_gone) {
  const std::lock_guard lock(mutex_);
  now_ += elapsed;
  std::erase_if(entries_, [&](const auto& item) {
    return item.second.writers == 0 && (now_ - item.second.left_at >= limits_.broken_lifetime ||
                                        (has_gone && has_gone(item.first.first)));
  });
}

std::shared_ptr<PartialUploads::Partial> PartialUploads::join(const Key& key, int64_t size,
                                                              int64_t offset, int64_t kept_free) {
  const std::lock_guard lock(mutex_);
  if (offset == 0) {
    entries_.erase(key);
    // A file that someone is sending now has the better claim to the disk.
    int64_t promised = kept_free;
    for (const auto& [other, entry] : entries_) {
      if (entry.writers > 0) promised += entry.file->size() - entry.file->received();
    }
    const auto spare = [&] { return free_disk_bytes(store_.scratch()) - promised; };
    const int64_t lacking = size - spare();
    if (const int64_t kept = left_behind().bytes; lacking > 0 && lacking <= kept) {
      drop_oldest_beyond({.files = limits_.broken_files, .bytes = kept - lacking});
    }
    if (const int64_t room = spare(); size > room) {
      fail(ErrorKind::kDoesNotFit, "the server's disk has {} to spare, and a file needs {} there",
           format_bytes(std::max<int64_t>(room, 0)), format_bytes(size));
    }
    entries_.emplace(key, Entry{.file = std::make_shared<Partial>(store_.scratch(), size)});
  }
  const auto found = entries_.find(key);
  if (found == entries_.end() || offset > found->second.file->received()) {
    throw StaleOffset(fmt::format(
        "the server lacks the first {} bytes of artifact {}; GetUpload says where to start", offset,
        key.second));
  }
  Entry& entry = found->second;
  if (entry.file->size() != size) {
    entries_.erase(found);
    throw StaleOffset(
        fmt::format("artifact {} was begun with another size; start again", key.second));
  }
  ++entry.writers;
  return entry.file;
}

void PartialUploads::leave(const Key& key, const std::shared_ptr<Partial>& file,
                           bool worth_keeping) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second.file != file) return;  // It was begun afresh.
  --found->second.writers;
  found->second.left_at = now_;
  found->second.turn = ++turns_;
  if (!worth_keeping) entries_.erase(found);
  drop_oldest_beyond({.files = limits_.broken_files, .bytes = limits_.broken_bytes});
}

PartialUploads::Amount PartialUploads::left_behind() const {
  Amount total;
  for (const auto& [key, entry] : entries_) {
    if (entry.writers > 0) continue;
    ++total.files;
    total.bytes += entry.file->received();
  }
  return total;
}

void PartialUploads::drop_oldest_beyond(Amount most) {
  const auto order = [](const auto& item) {
    return std::pair(item.second.writers, item.second.turn);
  };
  for (Amount held = left_behind(); held.files > most.files || held.bytes > most.bytes;
       held = left_behind()) {
    entries_.erase(std::ranges::min_element(entries_, {}, order));
  }
}

}  // namespace berth
