#pragma once

// Scores of rows that have one class each.

#include <memory>
#include <optional>
#include <vector>

#include "engine/tasks/score/scorer.h"

namespace berth {

// The softmax, as predictions show it.
std::vector<float> class_scores(std::span<const float> logits);

// Which class a row is given: the likeliest, unless the job has a threshold.
class ClassChoice {
 public:
  explicit ClassChoice(const v1::PreparedJob& job);

  // Nothing if there are over two classes, and none reaches the threshold.
  std::optional<int32_t> of(std::span<const float> logits, std::span<const float> scores) const;

 private:
  std::optional<float> threshold_;
  std::optional<int32_t> positive_;
};

// The rows' logits end their outputs.
std::unique_ptr<Scorer> make_class_scorer(const Scoring& scoring);

// Throws kBadInput unless the job's positive_label is one of two classes, its threshold has a
// meaning, and any score that is to choose the best model can be had.
void check_class_scores(const v1::PreparedJob& job);
// The last of those, for the scores of a ranking.
void check_ranked_metric(const v1::PreparedJob& job);

}  // namespace berth
