#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "common/error.h"
#include "engine/comm/communicator.h"

namespace berth {

// For ranks that are threads of one process.
class LocalRendezvous final : public Rendezvous {
 public:
  void put(const std::string& key, const std::string& bytes) override {
    const std::lock_guard lock(mutex_);
    values_[key] = bytes;
    changed_.notify_all();
  }

  std::string get(const std::string& key) override {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, std::chrono::minutes(1), [&] { return values_.contains(key); })) {
      fail(ErrorKind::kPeerLost, "no rank put {}", key);
    }
    return values_[key];
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
};

}  // namespace berth
