#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "engine/hf/hub/http.h"
#include "engine/hf/hub/hub.h"

namespace berth {

// The retries of one request, as huggingface_hub has them: five, after 1, 2, 4, 8 and 8 seconds,
// or later if the hub asks for that.
class Backoff {
 public:
  explicit Backoff(const RetryPause& pause) : pause_(pause) {}

  // Returns when it is time for the next try. Throws HubUnreachable if there is to be none.
  void wait_after(const TransientFailure& failure) {
    if (failure.retry_after > kLongestAskedPause) {
      throw HubUnreachable(fmt::format("{}, and asks not to be called for {} s", failure.what(),
                                       failure.retry_after.count()));
    }
    if (retries_ == kMaxRetries) {
      throw HubUnreachable(fmt::format("{} (after {} retries)", failure.what(), retries_));
    }
    const auto own = std::min(std::chrono::seconds(1 << retries_++), kLongestOwnPause);
    pause_(failure.what(), std::max(own, failure.retry_after));
  }

  // For a download that has got further than before.
  void start_afresh() { retries_ = 0; }

 private:
  static constexpr int kMaxRetries = 5;
  static constexpr std::chrono::seconds kLongestOwnPause{8};
  // The hub counts requests in windows of five minutes.
  static constexpr std::chrono::seconds kLongestAskedPause{360};

  const RetryPause& pause_;
  int retries_ = 0;
};

}  // namespace berth
