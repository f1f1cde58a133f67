#include "engine/model/config.h"

#include <nlohmann/json.hpp>

#include "common/error.h"
#include "kernels/ops.h"

namespace berth {
namespace {

using nlohmann::json;

// Reads config.json's keys, with BertConfig's defaults for those left out.
class ConfigReader {
 public:
  explicit ConfigReader(const std::string& text) : config_(json::parse(text, nullptr, false)) {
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

  void require(const char* key, const json& only) const {
    if (has(key) && config_[key] != only) {
      bad_input("the model's config.json has {}: {}, and this version of berth implements only {}",
                key, show(config_[key]), show(only));
    }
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

std::vector<std::string> job_labels(const v1::PreparedJob& job) {
  if (job.job().task() == "regression") return {placeholder_label(0)};
  return {job.data().labels().begin(), job.data().labels().end()};
}

}  // namespace

std::string placeholder_label(int64_t index) { return fmt::format("LABEL_{}", index); }

ModelConfig parse_model_config(const std::string& json_text) {
  const ConfigReader reader(json_text);
  if (!reader.has("model_type")) bad_input("the model's config.json has no model_type");
  reader.require("model_type", "bert");
  reader.require("hidden_act", "gelu");
  reader.require("position_embedding_type", "absolute");
  reader.require("is_decoder", false);
  reader.require("add_cross_attention", false);
  reader.require("pruned_heads", json::object());
  // A model that brings its own code may compute anything, whatever type it claims.
  reader.require("auto_map", json::object());

  ModelConfig config{
      .vocab_size = reader.integer("vocab_size", 30522, 1, 1 << 24),
      .type_vocab_size = reader.integer("type_vocab_size", 2, 1, 1 << 10),
      .max_positions = reader.integer("max_position_embeddings", 512, 2, 1 << 17),
      .width = reader.integer("hidden_size", 768, 1, 1 << 15),
      .mlp_width = reader.integer("intermediate_size", 3072, 1, 1 << 17),
      .layers = reader.integer("num_hidden_layers", 12, 1, 1 << 8),
      .heads = reader.integer("num_attention_heads", 12, 1, 1 << 10),
      .pad_token_id = reader.integer("pad_token_id", 0, 0, 1 << 24),
      .norm_epsilon = reader.fraction("layer_norm_eps", 1e-12F),
      .initializer_range = reader.fraction("initializer_range", 0.02F),
      .dropout = {.hidden = reader.fraction("hidden_dropout_prob", 0.1F),
                  .attention = reader.fraction("attention_probs_dropout_prob", 0.1F)},
      .labels = reader.labels()};
  config.dropout.classifier = reader.fraction("classifier_dropout", config.dropout.hidden);
  if (config.width % config.heads != 0 || config.width / config.heads > kMaxHeadSize) {
    bad_input("the model's hidden_size of {} does not split into {} heads of at most {} each",
              config.width, config.heads, kMaxHeadSize);
  }
  return config;
}

ModelConfig config_for_job(const v1::PreparedJob& job) {
  ModelConfig config = parse_model_config(job.model_config());
  config.labels = job_labels(job);
  if (job.job().has_dropout()) {
    const auto rate = static_cast<float>(job.job().dropout());
    config.dropout = {rate, rate, rate};
  }
  return config;
}

std::string finetuned_config_json(const v1::PreparedJob& job) {
  json config = json::parse(job.model_config());
  for (const char* stale : {"_name_or_path", "_num_labels", "num_labels", "id2label", "label2id"}) {
    config.erase(stale);
  }
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (config.contains(key)) config[key] = "float32";
  }
  config["architectures"] = {"BertForSequenceClassification"};
  config["problem_type"] =
      job.job().task() == "regression" ? "regression" : "single_label_classification";
  int id = 0;
  for (const std::string& label : job_labels(job)) {
    config["id2label"][std::to_string(id)] = label;
    config["label2id"][label] = id++;
  }
  return config.dump(2) + "\n";
}

}  // namespace berth
