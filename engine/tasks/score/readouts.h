#ifndef BERTH_ENGINE_TASKS_SCORE_READOUTS_H_
#define BERTH_ENGINE_TASKS_SCORE_READOUTS_H_

// Arithmetic on what a model makes of a row, in double precision.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

namespace berth {

// The first of the largest.
template <typename T>
int32_t best_of(std::span<const T> logits) {
  return static_cast<int32_t>(std::max_element(logits.begin(), logits.end()) - logits.begin());
}

template <typename T>
double log_sum_exp(std::span<const T> logits) {
  const double best = logits[best_of(logits)];
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - best);
  return std::log(sum) + best;
}

template <typename T>
double cross_entropy(std::span<const T> logits, int64_t target) {
  return log_sum_exp(logits) - logits[target];
}

inline double sigmoid(double logit) { return 1 / (1 + std::exp(-logit)); }

// For multi-label: whether the label is more likely than not.
inline bool is_on(float logit) { return logit > 0; }

inline double dot(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

// Never zero, so that a vector of zeros has the cosine 0 with everything.
inline double norm(std::span<const float> a) { return std::max(std::sqrt(dot(a, a)), 1e-12); }

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_SCORE_READOUTS_H_
