#include "engine/models/config.h"

#include <fmt/format.h>

#include "common/error.h"
#include "engine/models/config_reader.h"

namespace berth {
namespace {

const Family& read_family(ConfigReader& reader) {
  std::vector<std::string_view> types;
  for (const Family* family : model_families()) types.push_back(family->model_type);
  if (!reader.has("model_type")) {
    bad_input(
        "the model's config.json has no model_type, and no architecture that tells it. Add one, as "
        "in \"model_type\": \"bert\", to the folder or to a copy of it. berth has {}",
        fmt::join(types, ", "));
  }
  const size_t index = reader.one_of("model_type", "", types);
  reader.check();
  return *model_families()[index];
}

Sizes<int32_t> read_sizes(ConfigReader& reader, const Sizes<SizeKey>& keys) {
  const auto read = [&](const SizeKey& key, int32_t least, int32_t most) {
    return reader.integer(key.name, key.otherwise, least, most);
  };
  Sizes<int32_t> sizes{.vocabulary = read(keys.vocabulary, 1, kMostTokens),
                       .positions = read(keys.positions, 2, kMostPositions),
                       .hidden = read(keys.hidden, 1, kWidest),
                       .intermediate = read(keys.intermediate, 1, 4 * kWidest),
                       .layers = read(keys.layers, 1, 1 << 8),
                       .heads = read(keys.heads, 1, 1 << 10)};
  reader.check();
  if (sizes.intermediate == 0) sizes.intermediate = 4 * sizes.hidden;
  if (sizes.hidden % sizes.heads != 0 || sizes.hidden / sizes.heads > kMaxHeadSize) {
    bad_input("the model's hidden size of {} does not split into {} heads of at most {} each",
              sizes.hidden, sizes.heads, kMaxHeadSize);
  }
  return sizes;
}

}  // namespace

int32_t ModelConfig::longest_text() const {
  return relative && embeddings.positions.empty() ? kMostPositions : max_positions;
}

std::string ModelConfig::architecture() const {
  const std::string prefix(family->class_prefix);
  if (head == Head::kSequence) return prefix + "ForSequenceClassification";
  if (head == Head::kToken) return prefix + "ForTokenClassification";
  if (head == Head::kSpan) return prefix + "ForQuestionAnswering";
  if (head == Head::kPooling) return prefix + "Model";
  return prefix + (family->causal ? "LMHeadModel" : "ForMaskedLM");
}

std::string placeholder_label(int64_t index) { return fmt::format("LABEL_{}", index); }

bool are_placeholders(const std::vector<std::string>& labels) {
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    if (labels[i] != placeholder_label(i)) return false;
  }
  return true;
}

ModelConfig parse_model_config(const std::string& json_text, std::optional<float> dropout) {
  ConfigReader reader(json_text, dropout);
  const Family& family = read_family(reader);
  reader.require("add_cross_attention", false);
  reader.require("pruned_heads", nlohmann::json::object());
  // transformers 5 obeys these in every family, and version 4 ignores them.
  reader.require("is_causal", family.causal);
  reader.require("per_layer_config", nlohmann::json::object());
  // A model that brings its own code may compute anything, whatever type it claims.
  reader.require("auto_map", nlohmann::json::object());

  const Sizes<int32_t> sizes = read_sizes(reader, family.size_keys);
  ModelConfig config{family.describe(reader, sizes), &family,
                     reader.flag("tie_word_embeddings", true),
                     reader.fraction("initializer_range", 0.02F)};
  config.vocab_size = sizes.vocabulary;
  config.max_positions = sizes.positions - config.embeddings.first_position();
  config.hidden_size = sizes.hidden;
  config.labels = reader.labels();
  reader.check();
  if (config.blocks.front().attention.rotary && sizes.hidden / sizes.heads % 2 != 0) {
    bad_input("the model's heads have the odd size {}, and rotary positions turn pairs",
              sizes.hidden / sizes.heads);
  }
  if (config.max_positions < 2) {
    bad_input("the model's pad_token_id of {} leaves it no positions",
              config.embeddings.pad_token_id);
  }
  return config;
}

}  // namespace berth
