#pragma once

#include "engine/tasks/losses/loss.h"
#include "engine/tasks/score/host_device.h"

namespace berth {

// Validates with the ops that train.
class LossScorer : public Scorer {
 protected:
  explicit LossScorer(const Scoring& scoring) : job_(scoring.job), device_(scoring.host) {}

  // Adds `loss` of a batch, as that many terms, and returns its predictions from whole embeddings.
  std::vector<float> take(const LossFunction& loss, std::span<const BatchRow> rows,
                          std::span<const RowOutput> outputs, int64_t terms);
  int64_t texts_per_row() const { return job_.data().texts_per_row(); }

 private:
  const v1::PreparedJob& job_;
  HostDevice device_;
};

// At most so many rows are ranked against a batch at a time.
inline constexpr int64_t kRowsRankedAtOnce = 256;

// What the host holds at most to validate on a batch, under a loss that spans it.
int64_t bytes_to_score_a_batch(const v1::PreparedJob& job, const ModelConfig& config);

// For a loss whose predictions are the similarities of scored pairs.
std::unique_ptr<Scorer> make_similarity_scorer(const EmbeddingLoss& loss, const Scoring& scoring);

// For a loss over_documents(). By distance, its accuracy is how often a positive is nearer than a
// negative.
std::unique_ptr<Scorer> make_negatives_scorer(const EmbeddingLoss& loss, const Scoring& scoring);

}  // namespace berth
