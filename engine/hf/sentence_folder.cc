#include "engine/hf/sentence_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "common/error.h"
#include "engine/hf/folder.h"
#include "engine/hf/settings_file.h"

namespace berth {
namespace {

using nlohmann::json;

// The modules that berth implements, with their folders, in order. The last is optional.
constexpr std::pair<const char*, const char*> kModules[] = {
    {"Transformer", ""}, {"Pooling", "1_Pooling"}, {"Normalize", "2_Normalize"}};

// The older dialect's flags, and the newer one's names for them.
constexpr std::pair<const char*, const char*> kPoolingFlags[] = {
    {"pooling_mode_cls_token", "cls"},
    {"pooling_mode_mean_tokens", "mean"},
    {"pooling_mode_max_tokens", "max"},
    {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
    {"pooling_mode_weightedmean_tokens", "weightedmean"},
    {"pooling_mode_lasttoken", "lasttoken"}};

[[noreturn]] void refuse_setting(const char* file, std::string_view what, const json& value) {
  bad_input("the model's {} has {} {:.200}, which this version of berth does not implement", file,
            what, value.dump());
}

json value_of(const json& object, const char* key) {
  return object.contains(key) ? object[key] : json();
}

// Passes what `file` holds, null if it is absent, to `read`.
template <typename Read>
void read_part(const fs::path& folder, const char* file, const Read& read) {
  try {
    read(read_settings(folder, file));
  } catch (const json::exception& error) {
    bad_input("the model's {} is damaged: {}", file, error.what());
  }
}

// Returns whether the modules end with Normalize.
bool check_modules(const json& modules) {
  for (size_t i = 0; i < modules.size(); ++i) {
    const json& module = modules.at(i);
    const auto type = module.at("type").get<std::string>();
    if (i >= std::size(kModules) || !type.starts_with("sentence_transformers.") ||
        !type.ends_with(fmt::format(".{}", kModules[i].first))) {
      refuse_setting(kModulesFile, "the module", type);
    }
    // Nothing is read from Normalize's folder.
    if (i < 2 && module.at("path") != kModules[i].second) {
      refuse_setting(kModulesFile, "a module in the folder", module.at("path"));
    }
  }
  if (modules.size() < 2) bad_input("the model's {} lists no Pooling module", kModulesFile);
  return modules.size() == std::size(kModules);
}

std::string pooling_of(const json& config) {
  if (config.is_null()) bad_input("the model has {}, but no {}", kModulesFile, kPoolingFile);
  json modes = value_of(config, "pooling_mode");
  if (modes.is_null()) {
    for (const auto& [flag, mode] : kPoolingFlags) {
      if (config.value(flag, false)) modes.push_back(mode);
    }
  }
  const json mode = modes.is_array() && modes.size() == 1 ? modes[0] : modes;
  if (mode.is_null()) return "mean";
  if (mode != "mean" && mode != "cls") refuse_setting(kPoolingFile, "the pooling", mode);
  return mode.get<std::string>();
}

// transformers writes a huge number for a tokenizer that has no limit.
std::optional<int32_t> length_limit(const json& value, const char* file, const char* key) {
  if (value.is_null() || value.get<double>() > std::numeric_limits<int32_t>::max()) return {};
  if (value < 1) refuse_setting(file, key, value);
  return value.get<int32_t>();
}

void read_encoder_settings(const json& config, SentenceSettings& settings) {
  // The newer dialect spells out how any encoder of text is called.
  const json usual = {
      {"transformer_task", "feature-extraction"},
      {"module_output_name", "token_embeddings"},
      {"modality_config",
       {{"text", {{"method", "forward"}, {"method_output_name", "last_hidden_state"}}}}}};
  for (const auto& entry : config.items()) {
    const std::string& key = entry.key();
    const json& value = entry.value();
    if (key == "max_seq_length") {
      settings.max_seq_length = length_limit(value, kEncoderSettingsFile, "max_seq_length");
    } else if (key == "do_lower_case") {
      settings.do_lower_case = !value.is_null() && value.get<bool>();
    } else if (key != "unpad_inputs" && !value.empty() && value != value_of(usual, key.c_str())) {
      refuse_setting(kEncoderSettingsFile, fmt::format("{:.80}:", key), value);
    }
  }
}

void check_prompts(const json& config) {
  const json name = value_of(config, "default_prompt_name");
  if (!name.is_null()) {
    const json prompt = value_of(value_of(config, "prompts"), name.get<std::string>().c_str());
    if (prompt != json("")) refuse_setting(kPromptsFile, "the default prompt", name);
  }
  const json dimensions = value_of(config, "truncate_dim");
  if (!dimensions.is_null()) refuse_setting(kPromptsFile, "truncate_dim:", dimensions);
}

}  // namespace

SentenceSettings read_sentence_settings(const fs::path& folder) {
  SentenceSettings settings;
  if (!fs::exists(folder / kModulesFile)) return settings;
  read_part(folder, kModulesFile,
            [&](const json& all) { settings.normalize = check_modules(all); });
  read_part(folder, kPoolingFile, [&](const json& all) { settings.pooling = pooling_of(all); });
  read_part(folder, kPromptsFile, check_prompts);
  read_part(folder, kEncoderSettingsFile,
            [&](const json& all) { read_encoder_settings(all, settings); });
  if (settings.max_seq_length) return settings;
  read_part(folder, kTokenizerConfigFile, [&](const json& all) {
    settings.max_seq_length =
        length_limit(value_of(all, "model_max_length"), kTokenizerConfigFile, "model_max_length");
  });
  return settings;
}

void write_sentence_files(const fs::path& folder, const SentenceSettings& settings, int32_t width,
                          const fs::path& source) {
  const auto inherited = [&](const char* file, const char* key) {
    return fs::exists(source / kModulesFile) ? value_of(read_settings(source, file), key) : json();
  };

  json modules;
  for (int i = 0; i < (settings.normalize ? 3 : 2); ++i) {
    modules.push_back(
        {{"idx", i},
         {"name", std::to_string(i)},
         {"path", kModules[i].second},
         {"type", fmt::format("sentence_transformers.models.{}", kModules[i].first)}});
  }
  write_settings(folder, kModulesFile, modules);

  json pooling = {{"word_embedding_dimension", width},
                  {"include_prompt", inherited(kPoolingFile, "include_prompt") != false}};
  for (const auto& [flag, mode] : kPoolingFlags) pooling[flag] = settings.pooling == mode;
  write_settings(folder, kPoolingFile, pooling);

  json encoder = {{"do_lower_case", settings.do_lower_case}};
  if (settings.max_seq_length) encoder["max_seq_length"] = *settings.max_seq_length;
  write_settings(folder, kEncoderSettingsFile, encoder);

  json prompts = {{"prompts", json::object()},
                  {"default_prompt_name", nullptr},
                  {"similarity_fn_name", "cosine"}};
  for (const char* key : {"prompts", "similarity_fn_name"}) {
    if (const json value = inherited(kPromptsFile, key); !value.is_null()) prompts[key] = value;
  }
  write_settings(folder, kPromptsFile, prompts);
}

}  // namespace berth
