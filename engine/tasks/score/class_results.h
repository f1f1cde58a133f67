#pragma once

// What an evaluation says of each class.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/tasks/score/scorer.h"

namespace berth {

// With more classes than this, a report lists the commonest errors, and has no whole matrix.
inline constexpr int kMostClassesInMatrix = 1000;
// With more than this, the rows are not ranked for each: every score would be kept and sorted.
inline constexpr int kMostRankedClasses = 100;

inline constexpr const char* kRocAuc = "roc_auc";
inline constexpr const char* kAveragePrecision = "average_precision";

void add_class_result(const std::string& label, const Counts& counts, v1::Evaluation& result);

// What was there against what was predicted.
class ConfusionTally {
 public:
  static constexpr int32_t kNone = -1;

  // `may_be_none` gives the matrix a last row and column for kNone.
  ConfusionTally(std::vector<std::string> names, bool may_be_none)
      : names_(std::move(names)), may_be_none_(may_be_none), counts_(names_.size()) {}

  void add(int32_t actual, int32_t predicted);

  const std::vector<Counts>& by_class() const { return counts_; }
  Counts total() const;
  // Adds the classes and their confusions.
  void finish(v1::Evaluation& result) const;

 private:
  std::vector<std::string> names_;
  bool may_be_none_;
  std::vector<Counts> counts_;
  std::map<std::pair<int32_t, int32_t>, int64_t> cells_;
};

// Ranks the rows by their scores for each class, as scikit-learn's curves do. The scores go to a
// file, and are sorted in its mapping. With too many classes, or for a sample, it does nothing.
class ClassRanking {
 public:
  struct Figures {
    double roc_auc = kNoScore;
    double average_precision = kNoScore;
    // The least score to choose at which F1 is highest.
    double best_threshold = kNoScore;
    double best_f1 = kNoScore;
  };

  explicit ClassRanking(const Scoring& scoring);

  bool is_on() const { return points_.has_value(); }
  void add(int32_t label, float score, bool applies);

  // Gives the figures to each of the result's classes, and their means to the result.
  std::vector<Figures> finish(bool with_thresholds, v1::Evaluation& result);
  // After that: over all the classes at once.
  Figures pooled();

  static int64_t disk_bytes(const v1::PreparedJob& job);

 private:
  struct Point {
    float score;
    int16_t label;
    bool applies;
  };

  static Figures figures_of(std::span<Point> points);

  std::optional<ScratchList<Point>> points_;
};

// For a definition's `scoring_bytes`.
int64_t confusion_bytes(const v1::PreparedJob& job);

}  // namespace berth
