// A linear classifier takes u, v and |u - v| of a pair, and must give its class.

#include "engine/nn/linear.h"
#include "engine/tasks/losses/loss.h"
#include "engine/tasks/score/class_results.h"
#include "engine/tasks/score/classes.h"

namespace berth {
namespace {

struct PairLogits {
  Tensor features;
  Tensor logits;
};

PairLogits classify_pairs(const Model& model, Tensor pairs) {
  Device& device = model.device();
  const Linear& classifier = model.weights().head.outputs;
  const PairLogits result{device.arena().tensor(DType::kF32, pairs.rows, pairs.cols / 2 * 3),
                          device.arena().tensor(DType::kF32, pairs.rows, classifier.outputs())};
  device.run(PairFeatures{result.features, pairs});
  classifier.forward(result.logits, result.features, /*keys=*/{});
  return result;
}

Tensor softmax_loss(const LossOperands& given) {
  Device& device = given.device;
  const PairLogits classified = classify_pairs(*given.model, given.embeddings);
  const Tensor d_logits = device.arena().like(classified.logits);
  const Tensor d_features = device.arena().like(classified.features);
  device.run(CrossEntropy{given.loss, d_logits, classified.logits,
                          upload_each(device, d_logits.rows, given.rows, &Example::class_id),
                          given.row_weight});
  given.model->weights().head.outputs.backward({d_features, d_logits, classified.features});
  device.run(PairFeaturesBackward{given.d_embeddings, d_features, given.embeddings});
  return classified.logits;
}

}  // namespace

const EmbeddingLoss kSoftmaxLoss{
    .name = "softmax",
    .aliases = {"SoftmaxLoss"},
    .labels = LabelKind::kClass,
    .run = softmax_loss,
    .logits = [](auto& model, Tensor pairs) { return classify_pairs(model, pairs).logits; },
    .metrics = {"accuracy", "f1", "matthews", kRocAuc, kAveragePrecision},
    .scorer = make_class_scorer};

}  // namespace berth
