// A pair that matches is drawn together, and one that does not is pushed a margin apart.

#include "engine/tasks/losses/loss_scorer.h"

namespace berth {
namespace {

Tensor contrastive_loss(const LossOperands& given) {
  const float margin = given.job.has_margin() ? static_cast<float>(given.job.margin()) : 0.5F;
  return over_pair_cosines(given, 1, [&](Tensor d_cosines, Tensor cosines, Tensor labels) {
    return ContrastiveLoss{given.loss, d_cosines, cosines, labels, margin, given.row_weight};
  });
}

}  // namespace

const EmbeddingLoss kContrastiveLoss{
    .name = "contrastive",
    .aliases = {"ContrastiveLoss"},
    .keys = {"margin", "matryoshka_dims"},
    .labels = LabelKind::kScore,
    .require_contrast = [](auto& job,
                           auto& rows) { require_contrast_in_file(job, rows, kScoreContrast); },
    .run = contrastive_loss,
    .metrics = {"pearson", "spearman"},
    .scorer = [](auto& scoring) { return make_similarity_scorer(kContrastiveLoss, scoring); }};

}  // namespace berth
