#pragma once

#include <cstdint>
#include <vector>

namespace berth {

// A quantity over a run's steps, in at most kMaxPoints points. The run is cut into that many equal
// stretches, and the values of one stretch become one point.
class Curve {
 public:
  static constexpr int kMaxPoints = 250;

  struct Point {
    int64_t step = 0;  // Of its last value.
    double mean = 0;
    double least = 0;
    double most = 0;
    double weight = 0;
  };

  explicit Curve(int64_t steps) : steps_(steps) {}

  // Steps count from 1, and must rise. A value that cannot be drawn, or has no weight, is left out.
  void add(int64_t step, double value, double weight = 1);

  const std::vector<Point>& points() const { return points_; }

 private:
  int64_t stretch_of(int64_t step) const { return (step - 1) * kMaxPoints / steps_; }

  int64_t steps_;
  std::vector<Point> points_;
};

}  // namespace berth
