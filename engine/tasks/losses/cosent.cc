// CoSENT: of any two pairs in a batch, the one with the higher score must have the higher cosine.

#include "engine/tasks/losses/loss_scorer.h"

namespace berth {
namespace {

Tensor cosent_loss(const LossOperands& given) {
  return over_pair_cosines(
      given, cosine_scale(given.job), [&](Tensor d_cosines, Tensor cosines, Tensor scores) {
        return RankingLoss{given.loss, d_cosines, cosines, scores, given.batch_weight};
      });
}

}  // namespace

const EmbeddingLoss kCosentLoss{
    .name = "cosent",
    .aliases = {"CoSENTLoss"},
    .keys = {"scale", "matryoshka_dims"},
    .labels = LabelKind::kScore,
    .takes_any_scale = true,
    .spans_batch = true,
    .require_contrast = [](auto& job,
                           auto& rows) { require_contrast_in_batch(job, rows, kScoreContrast); },
    .run = cosent_loss,
    .metrics = {"pearson", "spearman"},
    .scorer = [](auto& scoring) { return make_similarity_scorer(kCosentLoss, scoring); }};

}  // namespace berth
