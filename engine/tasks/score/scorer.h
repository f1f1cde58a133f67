#ifndef BERTH_ENGINE_TASKS_SCORE_SCORER_H_
#define BERTH_ENGINE_TASKS_SCORE_SCORER_H_

#include <memory>

#include "berth/v1/job.pb.h"
#include "berth/v1/progress.pb.h"
#include "common/files.h"
#include "engine/tasks/task.h"

namespace berth {

// Reduces a task's metrics as rows stream past, in memory that does not follow their number.
class Scorer {
 public:
  virtual ~Scorer() = default;

  // A global batch, and the readout of each of its rows.
  void add(std::span<const BatchRow> rows, std::span<const Readout> readouts);
  // Call once, after at least one row. Sets all but the step.
  v1::Evaluation finish();

 protected:
  double rows() const { return static_cast<double>(rows_); }
  // The loss is the sum of all sums over the number of all terms, or 0 if there are none.
  void add_loss(double sum, double terms = 1) {
    loss_sum_ += sum;
    loss_terms_ += terms;
  }

 private:
  virtual void add_batch(std::span<const BatchRow> rows, std::span<const Readout> readouts) = 0;
  // `result` has its loss already.
  virtual void set_metrics(v1::Evaluation& result) = 0;

  int64_t rows_ = 0;
  double loss_sum_ = 0;
  double loss_terms_ = 0;
};

// For a task whose rows have no bearing on each other.
class RowScorer : public Scorer {
 private:
  void add_batch(std::span<const BatchRow> rows, std::span<const Readout> readouts) final;
  virtual void add_row(const Example& example, std::span<const float> readout) = 0;
};

// A scorer may keep a file of its own under `scratch_dir`. The job must outlive it.
std::unique_ptr<Scorer> make_scorer(const v1::PreparedJob& job, const fs::path& scratch_dir);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_SCORE_SCORER_H_
