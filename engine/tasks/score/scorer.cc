#include "engine/tasks/score/scorer.h"

namespace berth {
namespace {

class ClassScorer final : public RowScorer {
 public:
  explicit ClassScorer(int classes) : classes_(classes) {}

 private:
  void add_row(const Example& example, std::span<const float> output) override {
    const std::span<const float> logits = output.last(classes_.size());
    add_loss(cross_entropy(logits, example.class_id));
    const int32_t predicted = best_of(logits);
    classes_[example.class_id].actual += 1;
    classes_[predicted].predicted += 1;
    if (predicted == example.class_id) classes_[predicted].correct += 1;
  }

  void set_metrics(v1::Evaluation& result) override {
    double correct = 0, f1_sum = 0, seen = 0, by_chance = 0;
    double actual_spread = rows() * rows(), predicted_spread = rows() * rows();
    for (const Counts& each : classes_) {
      correct += each.correct;
      f1_sum += each.f1();
      seen += each.seen() ? 1 : 0;
      by_chance += each.actual * each.predicted;
      actual_spread -= each.actual * each.actual;
      predicted_spread -= each.predicted * each.predicted;
    }
    auto& metrics = *result.mutable_metrics();
    metrics["accuracy"] = correct / rows();
    metrics["f1"] = classes_.size() == 2 ? classes_[1].f1() : f1_sum / seen;
    // Gorodkin's form for any number of classes. Zero when either side has only one class.
    const double spread = actual_spread * predicted_spread;
    metrics["matthews"] = spread > 0 ? (correct * rows() - by_chance) / std::sqrt(spread) : 0;
  }

  std::vector<Counts> classes_;
};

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

void Scorer::add(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) {
  rows_ += std::ssize(rows);
  add_batch(rows, outputs);
}

v1::Evaluation Scorer::finish() {
  v1::Evaluation result;
  result.set_rows(rows_);
  result.set_loss(loss_terms_ > 0 ? loss_sum_ / loss_terms_ : 0);
  set_metrics(result);
  return result;
}

void RowScorer::add_batch(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) {
  for (size_t i = 0; i < rows.size(); ++i) add_row(rows[i].example, outputs[i]);
}

std::unique_ptr<Scorer> make_class_scorer(const Scoring& scoring) {
  return std::make_unique<ClassScorer>(scoring.job.data().labels_size());
}

}  // namespace berth
