#include "engine/tasks/score/scorer.h"

namespace berth {
namespace {

using Point = Correlation::Point;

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

// Whether the values differ by more than that share of their size. One near zero is a sum of terms
// of about 1 that cancel, and has their rounding.
bool values_vary(std::span<const Point> points, double Point::* field, double share) {
  const auto [least, most] = std::ranges::minmax(points, {}, field);
  return most.*field - least.*field > share * std::max(1.0, std::abs(most.*field));
}

// Ties share the mean of their ranks.
void replace_with_ranks(std::span<Point> points, double Point::* field) {
  std::sort(points.begin(), points.end(),
            [&](const Point& a, const Point& b) { return a.*field < b.*field; });
  for (size_t first = 0, end = 0; first < points.size(); first = end) {
    while (end < points.size() && points[end].*field == points[first].*field) ++end;
    for (size_t i = first; i < end; ++i) points[i].*field = static_cast<double>(first + end) / 2;
  }
}

}  // namespace

double macro_f1(std::span<const Counts> classes) {
  double sum = 0, seen = 0;
  for (const Counts& each : classes) {
    if (!each.seen()) continue;
    sum += each.f1();
    seen += 1;
  }
  return ratio(sum, seen);
}

void Correlation::add(double predicted, double target) {
  all_finite_ = all_finite_ && std::isfinite(predicted);
  points_.add({predicted, target});
}

void Correlation::finish(v1::Evaluation& result) {
  if (!all_finite_) return;  // NaN cannot be sorted.
  const std::span<Point> points = points_.items();
  auto& metrics = *result.mutable_metrics();
  // One prediction comes out a little otherwise at each place in a micro-batch.
  constexpr double kRounding = 1e-6;
  if (!values_vary(points, &Point::predicted, kRounding) ||
      !values_vary(points, &Point::target, 0)) {
    metrics["pearson"] = kNoScore;
    metrics["spearman"] = kNoScore;
    return;
  }
  metrics["pearson"] = correlation(points);
  replace_with_ranks(points, &Point::predicted);
  replace_with_ranks(points, &Point::target);
  metrics["spearman"] = correlation(points);
}

void Scorer::add(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) {
  rows_ += std::ssize(rows);
  outputs_are_finite_ = outputs_are_finite_ && std::ranges::all_of(outputs, all_finite);
  add_batch(rows, outputs);
}

v1::Evaluation Scorer::finish() {
  v1::Evaluation result;
  result.set_rows(rows_);
  result.set_loss(loss());
  set_metrics(result);
  return result;
}

void RowScorer::add_batch(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) {
  for (size_t i = 0; i < rows.size(); ++i) add_row(rows[i].example, outputs[i]);
}

}  // namespace berth
