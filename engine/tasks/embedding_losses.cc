#include "engine/tasks/embedding_losses.h"

#include <cmath>
#include <numeric>

#include "common/error.h"
#include "engine/nn/linear.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

// Scales each embedding so that dot products are cosines times `scale`. Has `loss` take those
// embeddings and set their gradient, and carries that back.
template <typename Loss>
void over_cosines(const Comparison& given, float scale, const Loss& loss) {
  Device& device = given.model.device();
  const int64_t width = given.model.config().width;
  const auto by_text = [&](const Tensor& rows) { return rows.view(0, rows.size() / width, width); };
  const Tensor scaled = device.arena().like(given.embeddings);
  device.run(NormalizeRows{by_text(scaled), by_text(given.embeddings), std::sqrt(scale)});
  loss(device, scaled);
  device.run(NormalizeRowsBackward{by_text(given.d_embeddings), by_text(given.embeddings),
                                   std::sqrt(scale)});
}

// `loss_op(d_cosines, cosines, scores)` is a loss on the cosine of each pair.
template <typename LossOp>
void over_pair_cosines(const Comparison& given, float scale, const LossOp& loss_op) {
  over_cosines(given, scale, [&](Device& device, Tensor pairs) {
    const Tensor cosines = device.arena().tensor(DType::kF32, pairs.rows, 1);
    const Tensor d_cosines = device.arena().like(cosines);
    device.run(PairDots{cosines, pairs});
    device.run(loss_op(d_cosines, cosines, upload_scores(device, pairs.rows, given.rows)));
    device.run(PairDotsBackward{given.d_embeddings, d_cosines, pairs});
  });
}

void cosine_loss(const Comparison& given) {
  over_pair_cosines(given, 1, [&](Tensor d_cosines, Tensor cosines, Tensor scores) {
    return SquaredError{given.loss, d_cosines, cosines, scores, given.row_weight};
  });
}

void cosent_loss(const Comparison& given) {
  over_pair_cosines(given, kCosineScale, [&](Tensor d_cosines, Tensor cosines, Tensor scores) {
    return RankingLoss{given.loss, d_cosines, cosines, scores, given.batch_weight};
  });
}

// Each row's first text must pick its own second one, from all the rows' texts but the first.
void multiple_negatives_loss(const Comparison& given) {
  over_cosines(given, kCosineScale, [&](Device& device, Tensor texts) {
    const int64_t rows = texts.rows;
    const int64_t width = given.model.config().width;
    const int64_t others = texts.cols / width - 1;
    const Tensor scores = device.arena().tensor(DType::kF32, rows, others * rows);
    const Tensor d_scores = device.arena().like(scores);
    const auto text = [&](const Tensor& all, int64_t k) {
      return all.slice_cols(k * width, width);
    };
    const auto against = [&](const Tensor& all, int64_t k) {
      return all.slice_cols((k - 1) * rows, rows);
    };

    for (int64_t k = 1; k <= others; ++k) {
      device.run(Matmul{
          .c = against(scores, k), .a = text(texts, 0), .b = text(texts, k), .transpose_b = true});
    }
    std::vector<int32_t> own(given.rows.size());
    std::iota(own.begin(), own.end(), 0);
    device.run(CrossEntropy{given.loss, d_scores, scores,
                            upload_vector(device, DType::kI32, rows, std::move(own)),
                            given.row_weight});
    for (int64_t k = 1; k <= others; ++k) {
      device.run(Matmul{.c = text(given.d_embeddings, 0),
                        .a = against(d_scores, k),
                        .b = text(texts, k),
                        .accumulate = k > 1});
      device.run(Matmul{.c = text(given.d_embeddings, k),
                        .a = against(d_scores, k),
                        .b = text(texts, 0),
                        .transpose_a = true});
    }
  });
}

void softmax_loss(const Comparison& given) {
  Device& device = given.model.device();
  const PairLogits classified = classify_pairs(given.model, given.embeddings);
  const Tensor d_logits = device.arena().like(classified.logits);
  const Tensor d_features = device.arena().like(classified.features);
  device.run(CrossEntropy{given.loss, d_logits, classified.logits,
                          upload_classes(device, d_logits.rows, given.rows), given.row_weight});
  given.model.weights().head.outputs.backward(d_features, d_logits, classified.features);
  device.run(PairFeaturesBackward{given.d_embeddings, d_features, given.embeddings});
}

}  // namespace

const EmbeddingLoss& embedding_loss_named(std::string_view name) {
  static constexpr EmbeddingLoss kLosses[] = {
      {"cosine", false, cosine_loss},
      {"softmax", false, softmax_loss},
      {"cosent", true, cosent_loss},
      {"multiple-negatives", true, multiple_negatives_loss}};
  for (const EmbeddingLoss& loss : kLosses) {
    if (loss.name == name) return loss;
  }
  fail(ErrorKind::kInternal, "there is no embedding loss called '{}'", name);
}

PairLogits classify_pairs(const Model& model, Tensor pairs) {
  Device& device = model.device();
  const Linear& classifier = model.weights().head.outputs;
  const PairLogits result{device.arena().tensor(DType::kF32, pairs.rows, pairs.cols / 2 * 3),
                          device.arena().tensor(DType::kF32, pairs.rows, classifier.outputs())};
  device.run(PairFeatures{result.features, pairs});
  classifier.forward(result.logits, result.features);
  return result;
}

}  // namespace berth
