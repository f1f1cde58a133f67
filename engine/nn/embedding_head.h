#pragma once

// From each text's pooled states to its embedding: any dense layers, and then perhaps a scaling to
// length 1. As with logits, it is always done in fp32, and on every shard.

#include <vector>

#include "engine/nn/pass.h"
#include "engine/nn/weights.h"

namespace berth {

class EmbeddingHead {
 public:
  // Runs it, into the arena. The pass and the weights must outlive this.
  EmbeddingHead(const Pass& pass, const HeadWeights& w, Tensor pooled, bool normalizes);

  Tensor embeddings() const { return embeddings_; }  // f32 [texts, embedding size]
  // Uses up d_embeddings, and sets d_pooled.
  void backward(Tensor d_embeddings, Tensor d_pooled) const;

 private:
  const Pass& pass_;
  const HeadWeights& w_;
  bool normalizes_;
  std::vector<Tensor> stages_;  // The input, and then each layer's result.
  Tensor embeddings_;
};

}  // namespace berth
