#include "engine/models/families.h"

namespace berth {
namespace {

constexpr Family kBert{
    .model_type = "bert",
    .class_prefix = "Bert",
    .body_prefix = "bert.",
    .names = {.words = "embeddings.word_embeddings",
              .positions = "embeddings.position_embeddings",
              .types = "embeddings.token_type_embeddings",
              .outer_norm = "embeddings.LayerNorm",
              .layers = "encoder.layer",
              .pooler = "pooler.dense",
              .qkv = {"attention.self.query", "attention.self.key", "attention.self.value"},
              .attention_out = "attention.output.dense",
              .attention_norm = "attention.output.LayerNorm",
              .up = "intermediate.dense",
              .down = "output.dense",
              .mlp_norm = "output.LayerNorm",
              .sequence_dense = "bert.pooler.dense",
              .sequence_outputs = "classifier",
              .masked_dense = "cls.predictions.transform.dense",
              .masked_norm = "cls.predictions.transform.LayerNorm",
              .masked_bias = "cls.predictions",
              .decoder = "cls.predictions.decoder"}};

constexpr Family kRoberta = [] {
  Family family = kBert;
  family.model_type = "roberta";
  family.class_prefix = "Roberta";
  family.body_prefix = "roberta.";
  family.positions_follow_pad = true;
  family.sequence_head_drops_input = true;
  family.names.sequence_dense = "classifier.dense";
  family.names.sequence_outputs = "classifier.out_proj";
  family.names.masked_dense = "lm_head.dense";
  family.names.masked_norm = "lm_head.layer_norm";
  family.names.masked_bias = "lm_head";
  family.names.decoder = "lm_head.decoder";
  return family;
}();

constexpr Family kDistilBert{
    .model_type = "distilbert",
    .class_prefix = "DistilBert",
    .body_prefix = "distilbert.",
    .sequence_nonlinearity = Nonlinearity::kRelu,
    .names = {.words = "embeddings.word_embeddings",
              .positions = "embeddings.position_embeddings",
              .outer_norm = "embeddings.LayerNorm",
              .layers = "transformer.layer",
              .qkv = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
              .attention_out = "attention.out_lin",
              .attention_norm = "sa_layer_norm",
              .up = "ffn.lin1",
              .down = "ffn.lin2",
              .mlp_norm = "output_layer_norm",
              .sequence_dense = "pre_classifier",
              .sequence_outputs = "classifier",
              .masked_dense = "vocab_transform",
              .masked_norm = "vocab_layer_norm",
              .masked_bias = "vocab_projector",
              .decoder = "vocab_projector"}};

constexpr Family kGpt2{.model_type = "gpt2",
                       .class_prefix = "GPT2",
                       .body_prefix = "transformer.",
                       .causal = true,
                       .norm_first = true,
                       .inputs_first = true,
                       .sequence_head_has_bias = false,
                       .names = {.words = "wte",
                                 .positions = "wpe",
                                 .outer_norm = "ln_f",
                                 .layers = "h",
                                 .qkv = {"attn.c_attn"},
                                 .attention_out = "attn.c_proj",
                                 .attention_norm = "ln_1",
                                 .up = "mlp.c_fc",
                                 .down = "mlp.c_proj",
                                 .mlp_norm = "ln_2",
                                 .sequence_outputs = "score",
                                 .decoder = "lm_head"}};

}  // namespace

std::span<const Family> model_families() {
  static constexpr Family kFamilies[] = {kBert, kRoberta, kDistilBert, kGpt2};
  return kFamilies;
}

}  // namespace berth
