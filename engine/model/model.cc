#include "engine/model/model.h"

#include <utility>

namespace berth {
namespace {

Hidden allocate_hidden(const Pass& pass, const TokenSet& tokens) {
  return {.tokens = tokens,
          .stream = pass.arena().tensor(DType::kF32, tokens.count(), pass.config.width),
          .x = pass.arena().tensor(pass.low, tokens.count(), pass.config.width)};
}

}  // namespace

Model::Model(ModelConfig config, DType low, Device& device)
    : config_(std::move(config)),
      low_(low),
      device_(device),
      parameters_(device.arena(), low, [&](Parameters& parameters) {
        weights_ = declare_weights(config_, parameters);
      }) {}

void Model::predict(const PackedBatch& batch, Tensor logits) const {
  run_forward({device_, config_, batch, low_, /*training=*/false}, logits);
}

Model::Saved Model::forward(const PackedBatch& batch, Tensor logits) const {
  return run_forward({device_, config_, batch, low_, /*training=*/true}, logits);
}

// The head reads only each example's first token. In the last layer the other tokens are therefore
// needed only as keys and values, which saves five sixths of that layer's work.
Model::Saved Model::run_forward(const Pass& pass, Tensor logits) const {
  Hidden all = allocate_hidden(pass, pass.batch.all_tokens);
  Hidden first = allocate_hidden(pass, pass.batch.first_tokens);
  Saved saved{.embeddings = embeddings_forward(pass, weights_.embeddings, all)};

  const auto layer_forward = [&](int layer, Hidden& queries) {
    const LayerWeights& w = weights_.layers[layer];
    saved.layers.push_back({attention_forward(pass, w.attention, layer, queries, all),
                            mlp_forward(pass, w.mlp, layer, queries)});
  };
  const int last = config_.layers - 1;
  for (int layer = 0; layer < last; ++layer) layer_forward(layer, all);
  device_.run(GatherRows{.out = first.stream,
                         .lookups = {{{all.stream, pass.batch.first_token_indices()}}}});
  device_.run(Copy{.out = first.x, .in = first.stream});
  layer_forward(last, first);

  saved.head = head_forward(pass, weights_.head, first, logits);
  return saved;
}

void Model::backward(const PackedBatch& batch, const Saved& saved, Tensor d_logits) const {
  const Pass pass{device_, config_, batch, low_, /*training=*/true};
  const Tensor d_all = pass.arena().tensor(DType::kF32, batch.shape.tokens, config_.width);
  const Tensor d_first = pass.arena().tensor(DType::kF32, batch.shape.rows, config_.width);
  device_.run(Zero{d_all});
  head_backward(pass, weights_.head, saved.head, d_logits, d_first);

  const auto layer_backward = [&](int layer, Tensor d_queries) {
    const LayerWeights& w = weights_.layers[layer];
    mlp_backward(pass, w.mlp, saved.layers[layer].mlp, d_queries);
    attention_backward(pass, w.attention, saved.layers[layer].attention, d_queries, d_all);
  };
  const int last = config_.layers - 1;
  layer_backward(last, d_first);
  device_.run(ScatterAddRows{d_all, batch.first_token_indices(), d_first});
  for (int layer = last - 1; layer >= 0; --layer) layer_backward(layer, d_all);

  embeddings_backward(pass, weights_.embeddings, saved.embeddings, d_all);
}

}  // namespace berth
