#include "engine/models/config.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "common/error.h"
#include "engine/hf/folder.h"
#include "engine/hf/settings_file.h"
#include "kernels/ops.h"

namespace berth {
namespace {

using nlohmann::json;

// Reads config.json's keys, each with a default in case it is left out.
class ConfigReader {
 public:
  explicit ConfigReader(const std::string& text) : config_(parse_settings(text, kConfigFile)) {
    if (!config_.is_object()) bad_input("the model's config.json is not a JSON object");
  }

  bool has(const char* key) const { return config_.contains(key) && !config_[key].is_null(); }

  int32_t integer(const char* key, int32_t otherwise, int32_t least, int32_t most) const {
    if (!has(key)) return otherwise;
    const json& value = config_[key];
    if (!value.is_number_integer() || value < least || value > most) {
      bad_input("the model's config.json has {}: {}, not a whole number from {} to {}", key,
                show(value), least, most);
    }
    return value;
  }

  float fraction(const char* key, float otherwise) const {
    if (!has(key)) return otherwise;
    const json& value = config_[key];
    if (!value.is_number() || value < 0 || value.get<float>() >= 1) {
      bad_input("the model's config.json has {}: {}, not a number from 0 to below 1", key,
                show(value));
    }
    return value;
  }

  bool flag(const char* key, bool otherwise) const {
    return has(key) ? config_[key] != false : otherwise;
  }

  void require(const char* key, const json& only) const {
    if (has(key) && config_[key] != only) {
      bad_input("the model's config.json has {}: {}, and this version of berth implements only {}",
                key, show(config_[key]), show(only));
    }
  }

  // Which of `choices` the key's text is.
  size_t one_of(const char* key, std::string_view otherwise,
                const std::vector<std::string_view>& choices) const {
    const json value = has(key) ? config_[key] : json(otherwise);
    for (size_t i = 0; i < choices.size(); ++i) {
      if (value == json(choices[i])) return i;
    }
    bad_input("the model's config.json has {}: {}, and this version of berth implements only {}",
              key, show(value), fmt::join(choices, ", "));
  }

  GeluForm gelu(const char* key, std::string_view otherwise) const {
    const size_t choice = one_of(key, otherwise, {"gelu", "gelu_new", "gelu_pytorch_tanh"});
    return choice == 0 ? GeluForm::kErf : GeluForm::kTanh;
  }

  std::vector<std::string> labels() const {
    std::vector<std::string> names;
    if (!has("id2label")) {
      const int count = integer("num_labels", 2, 0, 1 << 20);
      for (int i = 0; i < count; ++i) names.push_back(placeholder_label(i));
      return names;
    }
    const json& by_id = config_["id2label"];
    for (size_t id = 0; id < by_id.size(); ++id) {
      const auto name = by_id.find(std::to_string(id));
      if (name == by_id.end()) bad_input("the model's config.json has no id {} in id2label", id);
      names.push_back(name->is_string() ? name->get<std::string>() : show(*name));
    }
    return names;
  }

 private:
  static std::string show(const json& value) {
    return value.is_primitive() || value.empty() ? value.dump() : "a value that is not empty";
  }

  json config_;
};

constexpr int32_t kMostTokens = 1 << 24;
constexpr int32_t kMostPositions = 1 << 17;
constexpr int32_t kWidest = 1 << 15;
constexpr int32_t kWidestMlp = 1 << 17;
constexpr int32_t kMostLayers = 1 << 8;
constexpr int32_t kMostHeads = 1 << 10;

// These three take their defaults from transformers' configuration classes.
ModelConfig read_bert_or_roberta(const ConfigReader& reader, const Family& family) {
  reader.require("position_embedding_type", "absolute");
  reader.require("is_decoder", false);
  const bool roberta = family.positions_follow_pad;
  const float hidden = reader.fraction("hidden_dropout_prob", 0.1F);
  const float head = reader.fraction("classifier_dropout", hidden);
  return {.vocab_size = reader.integer("vocab_size", roberta ? 50265 : 30522, 1, kMostTokens),
          .type_vocab_size = reader.integer("type_vocab_size", 2, 1, 1 << 10),
          .max_positions = reader.integer("max_position_embeddings", 512, 2, kMostPositions),
          .width = reader.integer("hidden_size", 768, 1, kWidest),
          .mlp_width = reader.integer("intermediate_size", 3072, 1, kWidestMlp),
          .layers = reader.integer("num_hidden_layers", 12, 1, kMostLayers),
          .heads = reader.integer("num_attention_heads", 12, 1, kMostHeads),
          .pad_token_id = reader.integer("pad_token_id", roberta ? 1 : 0, 0, kMostTokens),
          .gelu = reader.gelu("hidden_act", "gelu"),
          .norm_epsilon = reader.fraction("layer_norm_eps", 1e-12F),
          .dropout = {.embeddings = hidden,
                      .probabilities = reader.fraction("attention_probs_dropout_prob", 0.1F),
                      .attention = hidden,
                      .mlp = hidden,
                      .sequence_head = head,
                      .token_head = head}};
}

ModelConfig read_distilbert(const ConfigReader& reader) {
  reader.require("sinusoidal_pos_embds", false);
  const float hidden = reader.fraction("dropout", 0.1F);
  return {.vocab_size = reader.integer("vocab_size", 30522, 1, kMostTokens),
          .max_positions = reader.integer("max_position_embeddings", 512, 2, kMostPositions),
          .width = reader.integer("dim", 768, 1, kWidest),
          .mlp_width = reader.integer("hidden_dim", 3072, 1, kWidestMlp),
          .layers = reader.integer("n_layers", 6, 1, kMostLayers),
          .heads = reader.integer("n_heads", 12, 1, kMostHeads),
          .pad_token_id = reader.integer("pad_token_id", 0, 0, kMostTokens),
          .gelu = reader.gelu("activation", "gelu"),
          .norm_epsilon = 1e-12F,
          .dropout = {.embeddings = hidden,
                      .probabilities = reader.fraction("attention_dropout", 0.1F),
                      .mlp = hidden,
                      .sequence_head = reader.fraction("seq_classif_dropout", 0.2F),
                      .token_head = hidden}};
}

ModelConfig read_gpt2(const ConfigReader& reader) {
  reader.require("scale_attn_weights", true);
  reader.require("scale_attn_by_inverse_layer_idx", false);
  const int32_t width = reader.integer("n_embd", 768, 1, kWidest);
  const float residual = reader.fraction("resid_pdrop", 0.1F);
  return {.vocab_size = reader.integer("vocab_size", 50257, 1, kMostTokens),
          .max_positions = reader.integer("n_positions", 1024, 2, kMostPositions),
          .width = width,
          .mlp_width = reader.integer("n_inner", 4 * width, 1, kWidestMlp),
          .layers = reader.integer("n_layer", 12, 1, kMostLayers),
          .heads = reader.integer("n_head", 12, 1, kMostHeads),
          .gelu = reader.gelu("activation_function", "gelu_new"),
          .norm_epsilon = reader.fraction("layer_norm_epsilon", 1e-5F),
          .dropout = {.embeddings = reader.fraction("embd_pdrop", 0.1F),
                      .probabilities = reader.fraction("attn_pdrop", 0.1F),
                      .attention = residual,
                      .mlp = residual,
                      .token_head = reader.fraction("classifier_dropout",
                                                    reader.fraction("hidden_dropout", 0.1F))}};
}

const Family& read_family(const ConfigReader& reader) {
  if (!reader.has("model_type")) bad_input("the model's config.json has no model_type");
  std::vector<std::string_view> types;
  for (const Family& family : model_families()) types.push_back(family.model_type);
  return model_families()[reader.one_of("model_type", "", types)];
}

}  // namespace

std::string placeholder_label(int64_t index) { return fmt::format("LABEL_{}", index); }

bool are_placeholders(const std::vector<std::string>& labels) {
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    if (labels[i] != placeholder_label(i)) return false;
  }
  return true;
}

ModelConfig parse_model_config(const std::string& json_text) {
  const ConfigReader reader(json_text);
  const Family& family = read_family(reader);
  reader.require("add_cross_attention", false);
  reader.require("pruned_heads", json::object());
  // transformers 5 obeys these in every family, and version 4 ignores them.
  reader.require("is_causal", family.causal);
  reader.require("per_layer_config", json::object());
  // A model that brings its own code may compute anything, whatever type it claims.
  reader.require("auto_map", json::object());

  ModelConfig config = family.model_type == "gpt2"         ? read_gpt2(reader)
                       : family.model_type == "distilbert" ? read_distilbert(reader)
                                                           : read_bert_or_roberta(reader, family);
  config.family = &family;
  config.tied_output = reader.flag("tie_word_embeddings", true);
  config.initializer_range = reader.fraction("initializer_range", 0.02F);
  config.labels = reader.labels();
  config.max_positions -= config.first_position();
  if (config.max_positions < 2) {
    bad_input("the model's pad_token_id of {} leaves it no positions", config.pad_token_id);
  }
  if (config.width % config.heads != 0 || config.width / config.heads > kMaxHeadSize) {
    bad_input("the model's hidden size of {} does not split into {} heads of at most {} each",
              config.width, config.heads, kMaxHeadSize);
  }
  return config;
}

}  // namespace berth
