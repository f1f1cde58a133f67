#include "engine/tasks/score/scorer.h"

#include <cmath>

#include "engine/tasks/score/classification.h"
#include "engine/tasks/score/correlation.h"
#include "engine/tasks/score/embedding.h"
#include "engine/tasks/score/tagging.h"
#include "engine/tasks/task_keys.h"

namespace berth {
namespace {

class RegressionScorer final : public RowScorer {
 public:
  explicit RegressionScorer(const fs::path& scratch_dir) : correlation_(scratch_dir) {}

 private:
  void add_row(const Example& example, std::span<const float> logits) override {
    add_loss(std::pow(double{logits[0]} - example.score, 2));
    correlation_.add(logits[0], example.score);
  }

  void set_metrics(v1::Evaluation& result) override { correlation_.finish(result); }

  Correlation correlation_;
};

class LanguageScorer final : public RowScorer {
  void add_row(const Example& /*example*/, std::span<const float> sum_and_count) override {
    add_loss(sum_and_count[0], sum_and_count[1]);
  }

  void set_metrics(v1::Evaluation& result) override {
    (*result.mutable_metrics())["perplexity"] = std::exp(result.loss());
  }
};

}  // namespace

void Scorer::add(std::span<const BatchRow> rows, std::span<const Readout> readouts) {
  rows_ += std::ssize(rows);
  add_batch(rows, readouts);
}

v1::Evaluation Scorer::finish() {
  v1::Evaluation result;
  result.set_rows(rows_);
  result.set_loss(loss_terms_ > 0 ? loss_sum_ / loss_terms_ : 0);
  set_metrics(result);
  return result;
}

void RowScorer::add_batch(std::span<const BatchRow> rows, std::span<const Readout> readouts) {
  for (size_t i = 0; i < rows.size(); ++i) add_row(rows[i].example, readouts[i]);
}

std::unique_ptr<Scorer> make_scorer(const v1::PreparedJob& job, const fs::path& scratch_dir) {
  const std::string& task = job.job().task();
  if (task == "regression") return std::make_unique<RegressionScorer>(scratch_dir);
  if (task == "multi-label") return make_multi_label_scorer(job.data().labels_size());
  if (task == "token-classification") return make_tagging_scorer(job.data());
  if (task == "embedding") return make_embedding_scorer(job, scratch_dir);
  if (is_language_task(job.job())) return std::make_unique<LanguageScorer>();
  return make_classification_scorer(job.data().labels_size());
}

}  // namespace berth
