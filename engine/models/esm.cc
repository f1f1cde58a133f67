// ESM-2. The models before it have absolute positions, and are refused.

#include <fmt/core.h>

#include "engine/models/encoder.h"

namespace berth {
namespace {

// The published models' frequencies were rounded to fp16, and they were trained on those.
// transformers 5 holds one copy for all the layers, and saves it under either of the last names.
RotarySpec esm_rotary(float theta, size_t layer) {
  const auto in = [](const auto& number) {
    return fmt::format("encoder.layer.{}.attention.self.rotary_embeddings.inv_freq", number);
  };
  return {theta, {in(layer), in('*'), "rotary_embeddings.inv_freq"}};
}

ModelSpec describe_esm(ConfigReader& config, const Sizes<int32_t>& sizes) {
  config.one_of("position_embedding_type", "absolute", {"rotary"});
  config.require("is_folding_model", false);
  config.require("head_dim", sizes.hidden / sizes.heads);
  const float epsilon = encoder_epsilon(config);
  ModelSpec model = describe_encoder(
      config, sizes, epsilon, {.attention_norm = "attention.LayerNorm", .mlp_norm = "LayerNorm"});
  model.body_prefix = "esm.";
  model.bare_pooler = "pooler.dense";
  model.embeddings = {.size = sizes.hidden,
                      .words = model.embeddings.words,
                      .pad_token_id = config.pad_token_id(-1)};
  if (config.flag("emb_layer_norm_before", false)) {
    model.embeddings.norm = {"embeddings.layer_norm", epsilon};
  }
  if (config.flag("token_dropout", false)) {
    if (!config.has("mask_token_id")) config.refuse("token_dropout", "but no mask_token_id");
    model.embeddings.dropped_token_id = config.integer("mask_token_id", 0, 0, kMostTokens);
  }
  const float theta = config.rope_theta("rope_theta", 10000);
  for (size_t layer = 0; layer < model.blocks.size(); ++layer) {
    BlockSpec& block = model.blocks[layer];
    block.placement = NormPlacement::kPreNorm;
    block.attention.rotary = esm_rotary(theta, layer);
    block.attention.key_bias_cancels = false;
    block.mlp.gelu = GeluForm::kErf;  // Whatever hidden_act says.
  }
  model.final_norm = {"encoder.emb_layer_norm_after", epsilon};
  model.idle_layers = {{"contact_head.regression", 1, int64_t{sizes.layers} * sizes.heads}};
  add_roberta_heads(model, epsilon);
  model.unimplemented_heads[Head::kSpan] = "the model_type esm";
  return model;
}

}  // namespace

extern const Family kEsm = {.model_type = "esm",
                            .class_prefix = "Esm",
                            .joins_texts = false,
                            .decoder_has_bias = false,
                            .size_keys = encoder_size_keys({33, 1026, 768, 3072, 12, 12}),
                            .tokenizer_class = "EsmTokenizer",
                            .describe = describe_esm};

}  // namespace berth
