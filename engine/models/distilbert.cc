#include <fmt/core.h>

#include "engine/models/encoder.h"

namespace berth {
namespace {

ModelSpec describe_distilbert(ConfigReader& config, const Sizes<int32_t>& sizes) {
  constexpr float kEpsilon = 1e-12F;
  // sinusoidal_pos_embds says only how a new table of positions starts, and so is not read.
  const float dropout = config.dropout("dropout", 0.1F);
  const GeluForm gelu = config.gelu("activation", "gelu");
  ModelSpec model{
      .body_prefix = "distilbert.",
      .embeddings = {.size = sizes.hidden,
                     .words = "embeddings.word_embeddings",
                     .positions = "embeddings.position_embeddings",
                     .pad_token_id = config.integer("pad_token_id", 0, 0, kMostTokens),
                     .norm = NormSpec{"embeddings.LayerNorm", kEpsilon},
                     .dropout = dropout},
      .sequence_head = {.dense = LinearSpec{"pre_classifier"},
                        .activation = Nonlinearity::kRelu,
                        .dropout = config.dropout("seq_classif_dropout", 0.2F),
                        .outputs = {"classifier"}},
      .token_head = {.dropout = dropout, .outputs = {"classifier"}},
      .span_head = {.dropout = config.dropout("qa_dropout", 0.1F), .outputs = {"qa_outputs"}},
      .language_head = {.transform = {{{"vocab_transform"}, gelu, {"vocab_layer_norm", kEpsilon}}},
                        .bias = "vocab_projector",
                        .decoder = "vocab_projector"}};
  for (int layer = 0; layer < sizes.layers; ++layer) {
    const auto in = [&](const char* name) {
      return fmt::format("transformer.layer.{}.{}", layer, name);
    };
    model.blocks.push_back(
        {.placement = NormPlacement::kPostNorm,
         .attention_norm = NormSpec{in("sa_layer_norm"), kEpsilon},
         .attention = {.qkv = {{in("attention.q_lin")},
                               {in("attention.k_lin")},
                               {in("attention.v_lin")}},
                       .out = {in("attention.out_lin")},
                       .heads = sizes.heads,
                       .key_bias_cancels = true,
                       .probabilities_dropout = config.dropout("attention_dropout", 0.1F)},
         .mlp_norm = NormSpec{in("output_layer_norm"), kEpsilon},
         .mlp = {{in("ffn.lin1")}, {in("ffn.lin2")}, sizes.intermediate, gelu, dropout}});
  }
  return model;
}

}  // namespace

extern const Family kDistilBert = {.model_type = "distilbert",
                                   .class_prefix = "DistilBert",
                                   .size_keys = {{"vocab_size", 30522},
                                                 {"max_position_embeddings", 512},
                                                 {"dim", 768},
                                                 {"hidden_dim", 3072},
                                                 {"n_layers", 6},
                                                 {"n_heads", 12}},
                                   .tokenizer_class = "DistilBertTokenizer",
                                   .describe = describe_distilbert};

}  // namespace berth
