#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <numeric>
#include <span>

#include "berth/v1/job.pb.h"
#include "berth/v1/progress.pb.h"
#include "common/scratch_list.h"
#include "engine/tasks/objective.h"

namespace berth {

// The first of the largest.
inline int32_t best_of(std::span<const float> logits) {
  return static_cast<int32_t>(std::max_element(logits.begin(), logits.end()) - logits.begin());
}

inline bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

inline float dot_product(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

// Never quite zero, so that it can be divided by.
inline float length_of_vector(std::span<const float> vector) {
  return std::max(std::sqrt(dot_product(vector, vector)), 1e-12F);
}

inline double binary_cross_entropy(double logit, double target) {
  return std::max(logit, 0.0) - logit * target + std::log1p(std::exp(-std::abs(logit)));
}

inline double log_sum_exp(std::span<const float> logits) {
  const double best = logits[best_of(logits)];
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - best);
  return std::log(sum) + best;
}

inline double cross_entropy(std::span<const float> logits, int64_t target) {
  return log_sum_exp(logits) - logits[target];
}

// A score over nothing. JSON shows it as null.
inline constexpr double kNoScore = std::numeric_limits<double>::quiet_NaN();

inline double ratio(double part, double whole) { return whole > 0 ? part / whole : kNoScore; }

// How often something was there, how often it was predicted, and how often both.
struct Counts {
  double actual = 0;
  double predicted = 0;
  double correct = 0;

  void add(bool is_actual, bool is_predicted) {
    actual += is_actual ? 1 : 0;
    predicted += is_predicted ? 1 : 0;
    correct += is_actual && is_predicted ? 1 : 0;
  }

  bool seen() const { return actual + predicted > 0; }
  double precision() const { return ratio(correct, predicted); }
  double recall() const { return ratio(correct, actual); }
  double f1() const { return ratio(2 * correct, actual + predicted); }
};

// The mean F1 of the classes that were there or were predicted.
double macro_f1(std::span<const Counts> classes);

// Pearson's and Spearman's correlation. Ranking needs every point at once, so they go to a file and
// are sorted in its mapping.
class Correlation {
 public:
  struct Point {
    double predicted;
    double target;
  };

  explicit Correlation(const fs::path& scratch_dir) : points_(scratch_dir) {}

  void add(double predicted, double target);
  // Call once. Sets the two metrics, unless a prediction was not a number.
  void finish(v1::Evaluation& result);

 private:
  ScratchList<Point> points_;
  bool all_finite_ = true;
};

// Reduces a task's metrics as rows stream past, in memory that does not follow their number.
class Scorer {
 public:
  virtual ~Scorer() = default;

  // The next rows, and the output of each. They are a whole global batch if the loss spans one.
  void add(std::span<const BatchRow> rows, std::span<const RowOutput> outputs);
  // Call once, after at least one row. Sets all but the step.
  v1::Evaluation finish();

  // Whether every output and every term of the loss has been. If not, no score means anything.
  virtual bool is_finite() const { return outputs_are_finite_ && std::isfinite(loss_sum_); }
  virtual double loss() const { return ratio(loss_sum_, loss_terms_); }

 protected:
  double rows() const { return static_cast<double>(rows_); }
  // The loss is the sum of all sums over the number of all terms.
  void add_loss(double sum, double terms = 1) {
    loss_sum_ += sum;
    loss_terms_ += terms;
  }

 private:
  virtual void add_batch(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) = 0;
  // `result` has its loss already.
  virtual void set_metrics(v1::Evaluation& result) = 0;

  int64_t rows_ = 0;
  double loss_sum_ = 0;
  double loss_terms_ = 0;
  bool outputs_are_finite_ = true;
};

// For a task whose rows have no bearing on each other.
class RowScorer : public Scorer {
 private:
  void add_batch(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) final;
  virtual void add_row(const Example& example, std::span<const float> output) = 0;
};

struct Scoring {
  const v1::PreparedJob& job;
  const fs::path& scratch_dir;    // A scorer may keep a file of its own under it.
  std::shared_ptr<Backend> host;  // A CPU's, for a loss that is taken with ops.
  // For a sample of the training rows, of which nothing but the loss is asked.
  bool is_sample = false;
};

}  // namespace berth
