#include "engine/nn/embedding_head.h"

namespace berth {

EmbeddingHead::EmbeddingHead(const Pass& pass, const HeadWeights& w, Tensor pooled, bool normalizes)
    : pass_(pass), w_(w), normalizes_(normalizes), stages_{pooled} {
  for (size_t i = 0; i < w.embedding_layers.size(); ++i) {
    const Linear& layer = w.embedding_layers[i];
    stages_.push_back(pass.arena().tensor(DType::kF32, pooled.rows, layer.outputs()));
    layer.forward(stages_[i + 1], stages_[i], /*keys=*/{});
    if (const auto activation = pass.config.embedding_layers[i].activation) {
      pass.device.run(Activate{stages_[i + 1], *activation});
    }
  }
  embeddings_ = normalizes ? pass.arena().like(stages_.back()) : stages_.back();
  if (normalizes) pass.device.run(NormalizeRows{embeddings_, stages_.back()});
}

void EmbeddingHead::backward(Tensor d_embeddings, Tensor d_pooled) const {
  const ArenaScope scratch(pass_.arena());
  Tensor d = d_embeddings;
  if (normalizes_) pass_.device.run(NormalizeRowsBackward{d, stages_.back()});
  for (size_t i = w_.embedding_layers.size(); i-- > 0;) {
    if (const auto activation = pass_.config.embedding_layers[i].activation) {
      pass_.device.run(ActivateBackward{d, stages_[i + 1], *activation});
    }
    const Tensor d_input = pass_.arena().like(stages_[i]);
    w_.embedding_layers[i].backward({d_input, d, stages_[i]});
    d = d_input;
  }
  pass_.device.run(Copy{.out = d_pooled, .in = d});
}

}  // namespace berth
