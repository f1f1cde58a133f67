// ModernBERT, and so mmBERT and Ettin's encoders.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/models/encoder.h"

namespace berth {
namespace {

constexpr const char* kGlobalLayer = "full_attention";
constexpr const char* kLocalLayer = "sliding_attention";

std::vector<std::string> layer_types(int32_t layers, int32_t period) {
  std::vector<std::string> types(layers, kLocalLayer);
  for (int32_t layer = 0; layer < layers; layer += period) types[layer] = kGlobalLayer;
  return types;
}

// Every so many layers, one is global. transformers 5 lists the layers' types, which then win, but
// version 4 can only be told a period.
int32_t read_period(ConfigReader& config, int32_t layers) {
  if (!config.has("layer_types"))
    return config.integer("global_attn_every_n_layers", 3, 1, 1 << 20);
  for (int32_t period = 1; period <= layers; ++period) {
    if (config.at("layer_types") == layer_types(layers, period)) return period;
  }
  config.refuse("layer_types",
                "and this version of berth implements only full_attention in every nth layer from "
                "the first, with sliding_attention between");
  return 1;
}

// transformers 5 has it in rope_parameters, and version 4 in `old_key`.
float read_theta(ConfigReader& config, const char* layer_type, const char* old_key, float usual) {
  const auto key = [&](const char* name) {
    return fmt::format("rope_parameters.{}.{}", layer_type, name);
  };
  config.require(key("rope_type").c_str(), "default");
  config.require(key("type").c_str(), "default");
  const float old_theta = config.rope_theta(old_key, usual);
  const float theta = config.rope_theta(key("rope_theta").c_str(), old_theta);
  if (config.has(old_key) && theta != old_theta) {
    config.refuse(old_key, fmt::format("which transformers 4 reads, but {}: {}, which version 5 "
                                       "reads. Remove the one that it was not trained with",
                                       key("rope_theta"), theta));
  }
  return theta;
}

std::vector<BlockSpec> modernbert_blocks(ConfigReader& config, const Sizes<int32_t>& sizes,
                                         const NormSpec& norm) {
  if (config.has("rope_scaling")) {
    config.refuse("rope_scaling", "and this version of berth does not scale rotary positions");
  }
  config.require("head_dim", sizes.hidden / sizes.heads);
  const int32_t period = read_period(config, sizes.layers);
  const float global_theta = read_theta(config, kGlobalLayer, "global_rope_theta", 160000);
  const float local_theta = read_theta(config, kLocalLayer, "local_rope_theta",
                                       config.is_null("local_rope_theta") ? global_theta : 10000);
  const int32_t window = config.integer("local_attention", 128, 2, 2 * kMostPositions) / 2;
  config.require("sliding_window", window);  // Version 5 obeys it, and version 4 does not.
  const bool attention_bias = config.flag("attention_bias", false);
  const bool mlp_bias = config.flag("mlp_bias", false);
  const float attention_dropout = config.dropout("attention_dropout", 0);

  std::vector<BlockSpec> blocks;
  for (int layer = 0; layer < sizes.layers; ++layer) {
    const auto in = [&](const char* name) { return fmt::format("layers.{}.{}", layer, name); };
    const bool is_global = layer % period == 0;
    blocks.push_back({.placement = NormPlacement::kPreNorm,
                      .attention_norm = NormSpec{in("attn_norm"), norm.epsilon, norm.bias},
                      .attention = {.qkv = {{in("attn.Wqkv"), attention_bias}},
                                    .out = {in("attn.Wo"), attention_bias},
                                    .heads = sizes.heads,
                                    .window = is_global ? 0 : window,
                                    .rotary = RotarySpec{is_global ? global_theta : local_theta},
                                    .probabilities_dropout = attention_dropout,
                                    .output_dropout = attention_dropout},
                      .mlp_norm = NormSpec{in("mlp_norm"), norm.epsilon, norm.bias},
                      .mlp = {.up = {in("mlp.Wi"), mlp_bias},
                              .down = {in("mlp.Wo"), mlp_bias},
                              .intermediate_size = sizes.intermediate,
                              .gelu = config.gelu("hidden_activation", "gelu"),
                              .dropout = config.dropout("mlp_dropout", 0),
                              .gated = true}});
  }
  blocks.front().attention_norm.reset();  // The embeddings have just had theirs.
  return blocks;
}

// Every task has the dense layer and the norm that were pretrained with the language model.
void add_modernbert_heads(ConfigReader& config, const Sizes<int32_t>& sizes, const NormSpec& norm,
                          ModelSpec& model) {
  const char* cutoff_key = "initializer_cutoff_factor";
  const float cutoff = config.number(cutoff_key, config.is_null(cutoff_key) ? 3 : 2, 0.1F, 1e6F);
  const float usual = config.fraction("initializer_range", 0.02F);
  const std::optional<GeluForm> gelu = config.gelu_if_any("classifier_activation", "gelu");
  const LanguageHeadSpec::Transform transform{
      .dense = {.name = "head.dense",
                .bias = config.flag("classifier_bias", false),
                .initializer = TruncatedNormal{usual / std::sqrt(2.0F * sizes.layers), cutoff}},
      .gelu = gelu.value_or(GeluForm::kErf),
      .norm = {"head.norm", norm.epsilon, norm.bias}};
  if (!gelu) {
    // Some embedding models name another, for heads that they do not have.
    for (const Head head : {Head::kSequence, Head::kToken, Head::kSpan, Head::kVocabulary}) {
      model.unimplemented_heads[head] = "a classifier_activation other than GELU";
    }
  }
  model.pretrained_dense = transform.dense.name;
  model.token_head = {
      .dense = transform.dense,
      .activation = transform.gelu,
      .norm = transform.norm,
      .dropout = config.dropout("classifier_dropout", 0),
      .outputs = {.name = "classifier",
                  .initializer = TruncatedNormal{1 / std::sqrt(1.0F * sizes.hidden), cutoff}}};
  model.sequence_head = model.span_head = model.token_head;
  if (config.one_of("classifier_pooling", "cls", {"cls", "mean"}) == 1) {
    model.sequence_pooling = Pooling::kMean;
  }
  model.language_head = {.transform = transform,
                         .bias = config.flag("decoder_bias", true) ? "decoder" : "",
                         .decoder = "decoder"};
}

ModelSpec describe_modernbert(ConfigReader& config, const Sizes<int32_t>& sizes) {
  const NormSpec norm{"embeddings.norm", config.fraction("norm_eps", 1e-5F),
                      config.flag("norm_bias", false)};
  ModelSpec model{.body_prefix = "model.",
                  .embeddings = {.size = sizes.hidden,
                                 .words = "embeddings.tok_embeddings",
                                 .pad_token_id = config.pad_token_id(50283),
                                 .norm = norm,
                                 .dropout = config.dropout("embedding_dropout", 0)},
                  .blocks = modernbert_blocks(config, sizes, norm),
                  .final_norm = NormSpec{"final_norm", norm.epsilon, norm.bias}};
  add_modernbert_heads(config, sizes, norm, model);
  return model;
}

void complete_modernbert_config(const ModelSpec& model, nlohmann::json& config) {
  const auto is_global = [](const BlockSpec& block) { return block.attention.window == 0; };
  const auto second = std::find_if(model.blocks.begin() + 1, model.blocks.end(), is_global);
  const auto period = static_cast<int32_t>(second - model.blocks.begin());
  config["global_attn_every_n_layers"] = period;
  config["layer_types"] = layer_types(static_cast<int32_t>(model.blocks.size()), period);
  if (!config["rope_parameters"].is_object()) config.erase("rope_parameters");
  for (const BlockSpec& block : model.blocks) {
    const float theta = block.attention.rotary->theta;
    config[is_global(block) ? "global_rope_theta" : "local_rope_theta"] = theta;
    config["rope_parameters"][is_global(block) ? kGlobalLayer : kLocalLayer] = {
        {"rope_type", "default"}, {"rope_theta", theta}};
  }
}

}  // namespace

extern const Family kModernBert = {.model_type = "modernbert",
                                   .class_prefix = "ModernBert",
                                   .size_keys = encoder_size_keys({50368, 8192, 768, 1152, 22, 12}),
                                   .tokenizer_class = "PreTrainedTokenizerFast",
                                   .describe = describe_modernbert,
                                   .complete_config = complete_modernbert_config};

}  // namespace berth
