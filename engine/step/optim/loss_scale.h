#pragma once

#include <algorithm>
#include <cstdint>

namespace berth {

// What an fp16 job multiplies its loss by, so that small gradients do not round to zero. It is a
// power of two, which the optimizer undoes exactly. Every rank has the same, since it follows from
// the gradient's norm over all of them.
struct LossScale {
  static constexpr float kLeast = 1;
  static constexpr float kMost = 1 << 24;
  static constexpr int32_t kStepsToGrow = 2000;

  float value = 1 << 16;
  int32_t steps_held = 0;  // Since it last changed.

  bool operator==(const LossScale&) const = default;

  // After an overflow. Returns false if there is nothing lower to try.
  bool lower() {
    if (value <= kLeast) return false;
    *this = {.value = value / 2};
    return true;
  }

  // After a step that has been taken.
  void count_step() {
    if (++steps_held >= kStepsToGrow) *this = {.value = std::min(2 * value, kMost)};
  }
};

}  // namespace berth
