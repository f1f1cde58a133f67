#ifndef BERTH_ENGINE_TASKS_SCORE_CORRELATION_H_
#define BERTH_ENGINE_TASKS_SCORE_CORRELATION_H_

#include "berth/v1/progress.pb.h"
#include "common/files.h"

namespace berth {

// Pearson's and Spearman's correlation. Ranking needs every point at once, so they go to a file and
// are sorted in its mapping.
class Correlation {
 public:
  explicit Correlation(const fs::path& scratch_dir);

  void add(double predicted, double target);
  // Call once. Sets the two metrics, unless a prediction was not a number.
  void finish(v1::Evaluation& result);

 private:
  TempDir folder_;
  File file_;
  bool all_finite_ = true;
};

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_SCORE_CORRELATION_H_
