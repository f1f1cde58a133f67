#include "engine/models/encoder.h"

#include <fmt/core.h>

namespace berth {

ModelSpec describe_encoder(ConfigReader& config, const Sizes<int32_t>& sizes,
                           int32_t usual_pad_token_id) {
  config.require("position_embedding_type", "absolute");
  config.require("is_decoder", false);
  const float epsilon = encoder_epsilon(config);
  const float dropout = config.dropout("hidden_dropout_prob", 0.1F);
  ModelSpec model{.type_vocab_size = config.integer("type_vocab_size", 2, 1, 1 << 10),
                  .embeddings = {.size = sizes.hidden,
                                 .words = "embeddings.word_embeddings",
                                 .types = "embeddings.token_type_embeddings",
                                 .positions = "embeddings.position_embeddings",
                                 .pad_token_id = config.integer("pad_token_id", usual_pad_token_id,
                                                                0, kMostTokens),
                                 .norm = NormSpec{"embeddings.LayerNorm", epsilon},
                                 .dropout = dropout},
                  .token_head = {.dropout = config.dropout("classifier_dropout", dropout),
                                 .outputs = {"classifier"}}};
  for (int layer = 0; layer < sizes.layers; ++layer) {
    const auto in = [&](const char* name) {
      return fmt::format("encoder.layer.{}.{}", layer, name);
    };
    model.blocks.push_back({.placement = NormPlacement::kPostNorm,
                            .attention_norm = NormSpec{in("attention.output.LayerNorm"), epsilon},
                            .attention = {.qkv = {{in("attention.self.query")},
                                                  {in("attention.self.key")},
                                                  {in("attention.self.value")}},
                                          .out = {in("attention.output.dense")},
                                          .heads = sizes.heads,
                                          .key_bias_cancels = true,
                                          .probabilities_dropout =
                                              config.dropout("attention_probs_dropout_prob", 0.1F),
                                          .output_dropout = dropout},
                            .mlp_norm = NormSpec{in("output.LayerNorm"), epsilon},
                            .mlp = {.up = {in("intermediate.dense")},
                                    .down = {in("output.dense")},
                                    .intermediate_size = sizes.intermediate,
                                    .gelu = config.gelu("hidden_act", "gelu"),
                                    .dropout = dropout}});
  }
  return model;
}

}  // namespace berth
