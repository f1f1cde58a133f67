#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <utility>

#include "berth/v1/progress.pb.h"

namespace berth {

// Passes on a request to stop, but not before a step has been made. There is then always something
// to checkpoint, and a job gets on however short its time limit.
class StopAfterAStep {
 public:
  explicit StopAfterAStep(std::stop_token request) : request_(std::move(request)) {}

  std::stop_token token() const { return source_.get_token(); }

  void see(const v1::Progress& progress) {
    if (!progress.has_step() || forward_) return;
    forward_.emplace(request_, [this] { source_.request_stop(); });
  }

 private:
  std::stop_token request_;
  std::stop_source source_;
  std::optional<std::stop_callback<std::function<void()>>> forward_;
};

}  // namespace berth
