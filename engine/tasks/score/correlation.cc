#include "engine/tasks/score/correlation.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace berth {
namespace {

struct Point {
  double predicted;
  double target;
};

double correlation(std::span<const Point> points) {
  Point mean{0, 0};
  for (const Point& point : points) {
    mean.predicted += point.predicted;
    mean.target += point.target;
  }
  mean = {mean.predicted / std::ssize(points), mean.target / std::ssize(points)};
  double covariance = 0;
  Point variance{0, 0};
  for (const Point& point : points) {
    const Point centred{point.predicted - mean.predicted, point.target - mean.target};
    covariance += centred.predicted * centred.target;
    variance.predicted += centred.predicted * centred.predicted;
    variance.target += centred.target * centred.target;
  }
  return covariance / std::sqrt(variance.predicted * variance.target);
}

// Ties share the mean of their ranks.
void replace_with_ranks(std::span<Point> points, double Point::*field) {
  std::sort(points.begin(), points.end(),
            [&](const Point& a, const Point& b) { return a.*field < b.*field; });
  for (size_t first = 0, end = 0; first < points.size(); first = end) {
    while (end < points.size() && points[end].*field == points[first].*field) ++end;
    for (size_t i = first; i < end; ++i) points[i].*field = static_cast<double>(first + end) / 2;
  }
}

}  // namespace

Correlation::Correlation(const fs::path& scratch_dir)
    : folder_(scratch_dir), file_(File::create(folder_.path() / "predictions")) {}

void Correlation::add(double predicted, double target) {
  const Point point{predicted, target};
  all_finite_ = all_finite_ && std::isfinite(predicted);
  file_.write(&point, sizeof point);
}

void Correlation::finish(v1::Evaluation& result) {
  if (!all_finite_) return;  // NaN cannot be sorted.
  MappedFile mapping(file_);
  const std::span<Point> points(reinterpret_cast<Point*>(mapping.writable_bytes().data()),
                                mapping.bytes().size() / sizeof(Point));
  (*result.mutable_metrics())["pearson"] = correlation(points);
  replace_with_ranks(points, &Point::predicted);
  replace_with_ranks(points, &Point::target);
  (*result.mutable_metrics())["spearman"] = correlation(points);
}

}  // namespace berth
