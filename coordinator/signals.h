#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace berth {

// A condition variable for each key, so that news for one worker or job wakes nobody else. Every
// call is made under the same lock.
class Signals {
 public:
  void wait_for(std::unique_lock<std::mutex>& lock, const std::string& key,
                std::chrono::milliseconds longest, const std::function<bool()>& ready) {
    std::shared_ptr<std::condition_variable> signal = by_key_[key].lock();
    if (!signal) {
      signal.reset(new std::condition_variable, [this, key](std::condition_variable* unused) {
        by_key_.erase(key);
        delete unused;
      });
      by_key_[key] = signal;
    }
    signal->wait_for(lock, longest, ready);
  }

  void notify(const std::string& key) {
    if (const auto found = by_key_.find(key); found != by_key_.end()) {
      found->second.lock()->notify_all();
    }
  }

  void notify_all() {
    for (const auto& [key, signal] : by_key_) signal.lock()->notify_all();
  }

 private:
  std::map<std::string, std::weak_ptr<std::condition_variable>> by_key_;  // While some wait.
};

}  // namespace berth
