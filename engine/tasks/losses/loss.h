#pragma once

// sentence-transformers' losses, with its defaults.

#include <optional>

#include "engine/tasks/task.h"

namespace berth {

// Cosines are multiplied by this before a softmax or a ranking.
inline constexpr float kCosineScale = 20;

// The embeddings of some of a batch's rows, or all of them.
struct Comparison {
  Device& device;
  int64_t hidden_size = 0;
  Tensor embeddings;  // f32 [rows, texts per row * hidden_size]
  std::span<const BatchRow> rows;
  Tensor loss;             // f32 [1, 1]. The loss adds to it.
  float batch_weight = 1;  // Of a loss that is one term for the whole batch.
  float row_weight = 1;    // Of each term of a loss that has one for each row.

  // In training. The loss sets the gradient, which is shaped as the embeddings.
  Tensor d_embeddings;
  const Model* model = nullptr;

  bool trains() const { return model != nullptr; }
};

struct EmbeddingLoss {
  std::string_view name;
  NameList aliases;
  LabelKind labels = LabelKind::kNone;
  bool takes_any_scale = false;  // Of scores. Otherwise they must be those that a cosine can reach.
  // Whether it compares rows with each other, and so must be given the whole global batch.
  bool spans_batch = false;
  // Throws kBadInput if these training rows give it nothing to compare. Optional.
  void (*require_contrast)(const v1::JobSpec&, const TokenFile&) = nullptr;
  // Takes the loss, and returns the predictions that it judged. Both are in the caller's scope.
  Tensor (*run)(const Comparison&) = nullptr;
  // For a loss with a classifier of its own, what that makes of the embeddings.
  Tensor (*logits)(const Model&, Tensor embeddings) = nullptr;
  NameList metrics;
  std::unique_ptr<Scorer> (*scorer)(const Scoring&) = nullptr;
};

extern const EmbeddingLoss kCosineLoss, kSoftmaxLoss, kCosentLoss, kMultipleNegativesLoss;
inline constexpr std::array kEmbeddingLosses{&kCosineLoss, &kSoftmaxLoss, &kCosentLoss,
                                             &kMultipleNegativesLoss};

// Something in which rows must differ, for a loss to learn from them.
struct Contrast {
  std::string_view name;  // Such as "score".
  uint64_t (*of)(const Example&) = nullptr;
  std::string_view advice;  // For a file whose rows are all alike in it.
};
extern const Contrast kScoreContrast;

// These throw kBadInput unless two rows of the file differ in it, or two that may share a batch.
void require_contrast_in_file(const v1::JobSpec& job, const TokenFile& rows,
                              const Contrast& contrast);
void require_contrast_in_batch(const v1::JobSpec& job, const TokenFile& rows,
                               const Contrast& contrast);

// Scales each embedding so that dot products are cosines times `scale`. Has `loss` take those and,
// in training, set their gradient in d_embeddings, and carries that back.
Tensor over_cosines(const Comparison& given, float scale,
                    const std::function<Tensor(Tensor)>& loss);

// For a loss on the cosine of each pair, times `scale`. Returns those.
using PairLoss = std::function<Op(Tensor d_cosines, Tensor cosines, Tensor scores)>;
Tensor over_pair_cosines(const Comparison& given, float scale, const PairLoss& loss);

// Validates with the ops that train. They run on the host, and so take none of a device's memory.
class LossScorer : public Scorer {
 protected:
  explicit LossScorer(const Scoring& scoring)
      : host_(scoring.host), texts_per_row_(scoring.job.data().texts_per_row()) {}

  // Adds `loss` of a batch, as that many terms, and returns its predictions. No call may need more
  // memory than the first.
  std::vector<float> take(const std::function<Tensor(const Comparison&)>& loss,
                          std::span<const BatchRow> rows, std::span<const RowOutput> outputs,
                          int64_t terms);

 private:
  std::shared_ptr<Backend> host_;
  std::optional<Device> device_;
  int64_t texts_per_row_;
};

// At most so many rows are ranked against a batch at a time.
inline constexpr int64_t kRowsRankedAtOnce = 256;

// What the host holds at most to validate on a batch, under a loss that spans it.
int64_t bytes_to_score_a_batch(const v1::PreparedJob& job, const ModelConfig& config);

// For a loss whose predictions are the similarities of scored pairs.
std::unique_ptr<Scorer> make_similarity_scorer(const EmbeddingLoss& loss, const Scoring& scoring);

}  // namespace berth
