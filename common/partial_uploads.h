#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "common/artifact_store.h"
#include "common/error.h"

namespace berth {

struct UploadLimits {
  int64_t file_bytes = kMaxArtifactBytes;
  // What is kept of broken uploads. Beyond the first two, those that broke first are dropped.
  size_t broken_files = 64;
  int64_t broken_bytes = kMaxArtifactBytes;
  std::chrono::milliseconds broken_lifetime = std::chrono::hours(1);
};

// An upload cannot carry on from its offset, and must ask again where to start.
class StaleOffset : public Error {
 public:
  explicit StaleOffset(const std::string& message) : Error(ErrorKind::kBadInput, message) {}
};

// Files on their way into a store, which outlast a broken connection but not the process. Each
// sender has its own, so none can spoil another's. Any thread may call any method.
class PartialUploads {
 public:
  PartialUploads(ArtifactStore& store, UploadLimits limits) : store_(store), limits_(limits) {}

  // Throws kBadInput unless this is a digest, and a size within the limit.
  void require_storable(const std::string& sha256, int64_t size) const;
  // How much of the file's start has arrived.
  int64_t received(const std::string& sender, const std::string& sha256) const;

  // Takes the file's bytes from `offset` on, and stores it if that makes it whole and sound.
  // Otherwise it throws, and keeps what has arrived only if the source ended early. The upload that
  // it carries on from need not have ended: after a partition, that one may not know yet.
  // A new file must leave `kept_free` bytes of the disk, with all that are on their way.
  void receive(const std::string& sender, const std::string& sha256, int64_t size, int64_t offset,
               const ByteSource& source, int64_t kept_free = 0);

  // Drops what has been left for too long, or by a sender who will not come back for it.
  void pass_time(std::chrono::milliseconds elapsed,
                 const std::function<bool(const std::string& sender)>& has_gone = {});

 private:
  class Partial;
  using Key = std::pair<std::string, std::string>;

  struct Entry {
    std::shared_ptr<Partial> file;
    int writers = 0;
    std::chrono::milliseconds left_at{0};
    int64_t turn = 0;  // The order in which they were left.
  };

  struct Amount {
    size_t files = 0;
    int64_t bytes = 0;
  };

  std::shared_ptr<Partial> join(const Key& key, int64_t size, int64_t offset, int64_t kept_free);
  void leave(const Key& key, const std::shared_ptr<Partial>& file, bool worth_keeping);
  // These two are called with the lock held, and pass over files that are being written.
  Amount left_behind() const;
  void drop_oldest_beyond(Amount most);

  ArtifactStore& store_;
  const UploadLimits limits_;
  mutable std::mutex mutex_;  // Guards all that follows.
  std::map<Key, Entry> entries_;
  std::chrono::milliseconds now_{0};
  int64_t turns_ = 0;
};

}  // namespace berth
