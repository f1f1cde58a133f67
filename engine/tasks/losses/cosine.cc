// The squared error between a pair's cosine and its score.

#include "engine/tasks/losses/loss_scorer.h"

namespace berth {
namespace {

Tensor cosine_loss(const LossOperands& given) {
  return over_pair_cosines(given, 1, [&](Tensor d_cosines, Tensor cosines, Tensor scores) {
    return SquaredError{given.loss, d_cosines, cosines, scores, given.row_weight};
  });
}

}  // namespace

const EmbeddingLoss kCosineLoss{
    .name = "cosine",
    .aliases = {"CosineSimilarityLoss"},
    .keys = {"matryoshka_dims"},
    .labels = LabelKind::kScore,
    .require_contrast = [](auto& job,
                           auto& rows) { require_contrast_in_file(job, rows, kScoreContrast); },
    .run = cosine_loss,
    .metrics = {"pearson", "spearman"},
    .scorer = [](auto& scoring) { return make_similarity_scorer(kCosineLoss, scoring); }};

}  // namespace berth
