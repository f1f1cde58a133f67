// A row's positive must be nearer to its anchor than each negative is, by a margin.

#include "engine/tasks/losses/loss_scorer.h"

namespace berth {
namespace {

Tensor triplet_loss(const LossOperands& given) {
  const float margin = given.job.has_margin() ? static_cast<float>(given.job.margin()) : 5;
  return over_documents(
      given, /*by_distance=*/true,
      [&](Tensor d_distances, Tensor distances, Tensor /*labels*/, Tensor offsets) {
        return MarginLoss{given.loss, d_distances, distances,       {},
                          offsets,    margin,      given.row_weight};
      });
}

}  // namespace

const EmbeddingLoss kTripletLoss{
    .name = "triplet",
    .aliases = {"TripletLoss"},
    .keys = {"margin", "matryoshka_dims"},
    .labels = LabelKind::kNone,
    .has_term_for_each_negative = true,
    .run = triplet_loss,
    .metrics = {"accuracy"},
    .scorer = [](auto& scoring) { return make_negatives_scorer(kTripletLoss, scoring); }};

}  // namespace berth
