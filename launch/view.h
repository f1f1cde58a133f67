#pragma once

#include <string>

#include "berth/v1/api.pb.h"

namespace berth {

// What a launch tells its user as it goes. Any thread may call.
class LaunchView {
 public:
  virtual ~LaunchView() = default;

  virtual void say(const std::string& text) = 0;
  // The ranks are about to start on this plan.
  virtual void show_start(const v1::Plan& plan) = 0;
  virtual void show_progress(const v1::Progress& progress) = 0;
  // The attempt was lost, or short of room, and another follows.
  virtual void show_setback(int attempt, const v1::Failure& cause) = 0;
};

}  // namespace berth
