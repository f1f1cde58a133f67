#ifndef BERTH_ENGINE_TASKS_EMBEDDING_LOSSES_H_
#define BERTH_ENGINE_TASKS_EMBEDDING_LOSSES_H_

// sentence-transformers' losses, with its defaults.

#include <span>
#include <string_view>

#include "engine/nn/micro_batch.h"
#include "engine/nn/model.h"

namespace berth {

// Cosines are multiplied by this before a softmax or a ranking.
inline constexpr float kCosineScale = 20;

// The embeddings of some of a batch's rows, or all of them.
struct Comparison {
  const Model& model;
  Tensor embeddings;    // f32 [rows, texts per row * width]
  Tensor d_embeddings;  // The same shape. The loss sets it.
  std::span<const BatchRow> rows;
  Tensor loss;             // f32 [1, 1]. The loss adds to it.
  float batch_weight = 1;  // Of a loss that is one term for the whole batch.
  float row_weight = 1;    // Of each term of a loss that has one for each row.
};

struct EmbeddingLoss {
  std::string_view name;
  // Whether it compares rows with each other, and so must be given the whole global batch.
  bool spans_batch = false;
  void (*run)(const Comparison&) = nullptr;
};

const EmbeddingLoss& embedding_loss_named(std::string_view name);

// The softmax loss's logits and the features that they come from, both from the arena.
struct PairLogits {
  Tensor features;
  Tensor logits;
};
PairLogits classify_pairs(const Model& model, Tensor pairs);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_EMBEDDING_LOSSES_H_
