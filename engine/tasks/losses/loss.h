#pragma once

// sentence-transformers' losses, with its defaults.

#include <optional>

#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {

// Cosines are multiplied by this before a softmax or a ranking.
inline float cosine_scale(const v1::JobSpec& job) {
  return static_cast<float>(job.has_scale() ? job.scale() : declared_default("scale"));
}

// The embeddings of some of a batch's rows, or all of them.
struct LossOperands {
  Device& device;
  const v1::JobSpec& job;
  int64_t width = 0;
  Tensor embeddings;  // f32 [rows, most texts in a row * width], and zero where a row has fewer
  std::span<const BatchRow> rows;
  Tensor loss;             // f32 [1, 1]. The loss adds to it.
  float batch_weight = 1;  // Of a loss that is one term for the whole batch.
  float row_weight = 1;    // Of each term of a loss that has one for each row or negative.

  // In training. The loss sets the gradient, which is shaped as the embeddings.
  Tensor d_embeddings;
  const Model* model = nullptr;

  bool trains() const { return model != nullptr; }
  int64_t texts_per_row() const { return embeddings.cols / width; }
  Tensor by_text(const Tensor& by_row) const {
    return by_row.view(0, by_row.size() / width, width);
  }
};

struct EmbeddingLoss {
  std::string_view name;
  NameList aliases;
  NameList keys;  // Those that it takes, of the keys that not every loss does.
  LabelKind labels = LabelKind::kNone;
  bool has_term_for_each_negative = false;  // Otherwise it has one for each row.
  bool takes_any_scale = false;  // Of scores. Otherwise they must be those that a cosine can reach.
  // Whether it compares rows with each other, and so must be given the whole global batch.
  bool spans_batch = false;
  // Throws kBadInput if these training rows give it nothing to compare. Optional.
  void (*require_contrast)(const v1::JobSpec&, const TokenFile&) = nullptr;
  // Takes the loss, and returns the predictions that it judged. Both are in the caller's scope.
  Tensor (*run)(const LossOperands&) = nullptr;
  // For a loss with a classifier of its own, what that makes of the embeddings.
  Tensor (*logits)(const Model&, Tensor embeddings) = nullptr;
  NameList metrics;
  std::unique_ptr<Scorer> (*scorer)(const Scoring&) = nullptr;

  // Whether a row is a query and its documents.
  bool ranks() const { return labels == LabelKind::kNone || labels == LabelKind::kScores; }
  int64_t terms_in(std::span<const BatchRow> rows) const;
};

extern const EmbeddingLoss kCosineLoss, kSoftmaxLoss, kCosentLoss, kContrastiveLoss,
    kMultipleNegativesLoss, kTripletLoss, kMarginMseLoss;
inline constexpr std::array kEmbeddingLosses{
    &kCosineLoss,  &kSoftmaxLoss,  &kCosentLoss, &kContrastiveLoss, &kMultipleNegativesLoss,
    &kTripletLoss, &kMarginMseLoss};

// Null until the data has settled it, and when predicting.
const EmbeddingLoss* embedding_loss_of(const v1::JobSpec& job);

using LossFunction = std::function<Tensor(const LossOperands&)>;
// Takes the loss or, under matryoshka_dims, its sum over the embeddings cut to each of those sizes
// and scaled to length 1.
void take_nested_loss(const LossFunction& loss, const LossOperands& given);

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
Tensor over_cosines(const LossOperands& given, float scale,
                    const std::function<Tensor(Tensor)>& loss);

// For a loss on the cosine of each pair, times `scale`. Returns those.
using PairLoss = std::function<Op(Tensor d_cosines, Tensor cosines, Tensor scores)>;
Tensor over_pair_cosines(const LossOperands& given, float scale, const PairLoss& loss);

// For a loss on each query's dot product with each of its documents or, `by_distance`, on how far
// apart they are. `loss` is given those as a list for each row. Returns them, row after row.
using ListLoss = std::function<Op(Tensor d_values, Tensor values, Tensor labels, Tensor offsets)>;
Tensor over_documents(const LossOperands& given, bool by_distance, const ListLoss& loss);

}  // namespace berth
