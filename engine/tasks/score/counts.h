#ifndef BERTH_ENGINE_TASKS_SCORE_COUNTS_H_
#define BERTH_ENGINE_TASKS_SCORE_COUNTS_H_

namespace berth {

// How often something was there, how often it was predicted, and how often both. A ratio with
// nothing to divide by is zero, as in scikit-learn and seqeval.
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
  double precision() const { return predicted > 0 ? correct / predicted : 0; }
  double recall() const { return actual > 0 ? correct / actual : 0; }
  double f1() const { return seen() ? 2 * correct / (actual + predicted) : 0; }
};

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_SCORE_COUNTS_H_
