#include "engine/tasks/score/class_results.h"

#include <fmt/format.h>

#include <cstdlib>

namespace berth {
namespace {

// Enough for any whole matrix. Beyond, a pair that is confused often has come up long before.
constexpr int64_t kMostCells = (kMostClassesInMatrix + 1L) * (kMostClassesInMatrix + 1L);

// The number that a prediction shows for this score.
double as_written(float score) { return std::strtod(fmt::format("{}", score).c_str(), nullptr); }

double mean_of_known(std::span<const ClassRanking::Figures> classes,
                     double ClassRanking::Figures::* figure) {
  double sum = 0, known = 0;
  for (const ClassRanking::Figures& each : classes) {
    if (std::isnan(each.*figure)) continue;
    sum += each.*figure;
    known += 1;
  }
  return ratio(sum, known);
}

}  // namespace

void add_class_result(const std::string& label, const Counts& counts, v1::Evaluation& result) {
  v1::ClassResult& added = *result.add_classes();
  added.set_label(label);
  added.set_support(std::llround(counts.actual));
  added.set_predicted(std::llround(counts.predicted));
  added.set_correct(std::llround(counts.correct));
}

void ConfusionTally::add(int32_t actual, int32_t predicted) {
  if (actual != kNone) counts_[actual].add(/*is_actual=*/true, predicted == actual);
  if (predicted != kNone && predicted != actual) counts_[predicted].add(false, true);
  const auto place = [&](int32_t id) {
    return id == kNone ? static_cast<int32_t>(names_.size()) : id;
  };
  const std::pair cell(place(actual), place(predicted));
  if (std::ssize(cells_) < kMostCells || cells_.contains(cell)) ++cells_[cell];
}

Counts ConfusionTally::total() const {
  Counts all;
  for (const Counts& each : counts_) {
    all = {all.actual + each.actual, all.predicted + each.predicted, all.correct + each.correct};
  }
  return all;
}

void ConfusionTally::finish(v1::Evaluation& result) const {
  for (size_t id = 0; id < names_.size(); ++id) add_class_result(names_[id], counts_[id], result);
  result.set_matrix_size(static_cast<int32_t>(names_.size()) + (may_be_none_ ? 1 : 0));
  for (const auto& [cell, count] : cells_) {
    v1::Confusion& added = *result.add_confusions();
    added.set_actual(cell.first);
    added.set_predicted(cell.second);
    added.set_count(count);
  }
}

ClassRanking::ClassRanking(const Scoring& scoring) {
  if (!scoring.is_sample && disk_bytes(scoring.job) > 0) points_.emplace(scoring.scratch_dir);
}

void ClassRanking::add(int32_t label, float score, bool applies) {
  // NaN cannot be sorted, and such an evaluation counts for nothing anyway.
  if (points_ && !std::isnan(score)) points_->add({score, static_cast<int16_t>(label), applies});
}

ClassRanking::Figures ClassRanking::figures_of(std::span<Point> points) {
  std::ranges::sort(points, std::greater(), &Point::score);
  const auto positives = static_cast<double>(std::ranges::count(points, true, &Point::applies));
  if (positives == 0) return {};
  Figures figures{.average_precision = 0, .best_f1 = 0};
  double hits = 0, misses = 0, area = 0;
  for (size_t next = 0; next < points.size();) {
    // Rows with the same score are chosen together.
    const float score = points[next].score;
    const double hits_before = hits, misses_before = misses;
    for (; next < points.size() && points[next].score == score; ++next) {
      (points[next].applies ? hits : misses) += 1;
    }
    area += (misses - misses_before) * (hits + hits_before) / 2;
    figures.average_precision += (hits - hits_before) / positives * hits / (hits + misses);
    if (const double f1 = 2 * hits / (hits + misses + positives); f1 >= figures.best_f1) {
      figures.best_f1 = f1;
      figures.best_threshold = score;
    }
  }
  figures.roc_auc = ratio(area, positives * misses);
  figures.best_threshold = as_written(static_cast<float>(figures.best_threshold));
  return figures;
}

std::vector<ClassRanking::Figures> ClassRanking::finish(bool with_thresholds,
                                                        v1::Evaluation& result) {
  const std::span<Point> points = points_.value().items();
  std::ranges::sort(points, {}, &Point::label);
  std::vector<Figures> classes;
  for (int label = 0; label < result.classes_size(); ++label) {
    const Figures& figures = classes.emplace_back(
        figures_of(std::ranges::equal_range(points, label, {}, &Point::label)));
    auto& metrics = *result.mutable_classes(label)->mutable_metrics();
    metrics[kRocAuc] = figures.roc_auc;
    metrics[kAveragePrecision] = figures.average_precision;
    if (!with_thresholds) continue;
    metrics["best_threshold"] = figures.best_threshold;
    metrics["best_f1"] = figures.best_f1;
  }
  auto& metrics = *result.mutable_metrics();
  metrics[kRocAuc] = mean_of_known(classes, &Figures::roc_auc);
  metrics[kAveragePrecision] = mean_of_known(classes, &Figures::average_precision);
  return classes;
}

ClassRanking::Figures ClassRanking::pooled() { return figures_of(points_.value().items()); }

int64_t ClassRanking::disk_bytes(const v1::PreparedJob& job) {
  const int64_t classes = job.data().labels_size();
  if (classes > kMostRankedClasses) return 0;
  return int64_t{sizeof(Point)} * classes * job.data().validation_rows();
}

int64_t confusion_bytes(const v1::PreparedJob& job) {
  // In the tally and in the evaluation; and, for a cell of the matrix, in JSON and as its text.
  constexpr int64_t kFilledCellBytes = 160, kCellBytes = 64;
  if (job.data().validation_label_counts().empty()) return 0;
  const int64_t side = job.data().labels_size() + 1L;
  const int64_t filled =
      std::min({side * side, kMostCells, job.data().validation_lengths().tokens()});
  return kFilledCellBytes * filled + (side * side <= kMostCells ? kCellBytes * side * side : 0);
}

}  // namespace berth
