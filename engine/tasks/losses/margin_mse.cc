// By dot products with the query, a positive must lead each negative as far as a teacher has it.

#include "engine/tasks/losses/loss_scorer.h"

namespace berth {
namespace {

Tensor margin_mse_loss(const LossOperands& given) {
  return over_documents(
      given, /*by_distance=*/false, [&](Tensor d_dots, Tensor dots, Tensor scores, Tensor offsets) {
        return MarginLoss{given.loss, d_dots, dots, scores, offsets, 0, given.row_weight};
      });
}

}  // namespace

const EmbeddingLoss kMarginMseLoss{
    .name = "margin-mse",
    .aliases = {"MarginMSELoss"},
    .keys = {"matryoshka_dims", "label_columns"},
    .labels = LabelKind::kScores,
    .has_term_for_each_negative = true,
    .run = margin_mse_loss,
    .scorer = [](auto& scoring) { return make_negatives_scorer(kMarginMseLoss, scoring); }};

}  // namespace berth
