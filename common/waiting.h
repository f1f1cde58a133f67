#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "common/error.h"

namespace berth {

// Work was given up because its owner asked it to stop.
class Stopped : public Error {
 public:
  Stopped() : Error(ErrorKind::kPeerLost, "stopped before the work was done") {}
};

// Returns when a stop is requested, or at the deadline.
inline void wait_for_stop(
    const std::stop_token& stop,
    std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max()) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, deadline, [] { return false; });
}

// Sleeps, or throws Stopped as soon as `stop` is requested.
inline void sleep_or_stop(std::chrono::milliseconds time, const std::stop_token& stop) {
  wait_for_stop(stop, std::chrono::steady_clock::now() + time);
  if (stop.stop_requested()) throw Stopped();
}

}  // namespace berth
