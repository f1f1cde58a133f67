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

[[noreturn]] void refuse_open_pooling(std::string_view cause) {
  bad_input(
      "{}, so its pooling is unknown. Get the model again (`berth pull` does, for a hub id), or "
      "set "
      "`pooling` to mean or cls",
      cause);
}

// Returns how many of kModules the model has.
size_t count_modules(const fs::path& folder) {
  std::vector<std::pair<std::string, std::string>> modules;
  try {
    read_part(folder, kModulesFile, [&](const json& all) {
      for (size_t i = 0; i < all.size(); ++i) {
        const auto type = all.at(i).at("type").get<std::string>();
        modules.emplace_back(type, i < 2 ? all.at(i).at("path").get<std::string>() : "");
      }
    });
  } catch (const Error& error) {
    bad_input(
        "{}. Get the model again (`berth pull` does, for a hub id), or remove that file and set "
        "`pooling` to mean or cls",
        error.what());
  }
  for (size_t i = 0; i < modules.size(); ++i) {
    const auto& [type, path] = modules[i];
    if (i >= std::size(kModules) || !type.starts_with("sentence_transformers.") ||
        !type.ends_with(fmt::format(".{}", kModules[i].first))) {
      refuse_setting(kModulesFile, "the module", type);
    }
    // Nothing is read from Normalize's folder.
    if ((i == 0 && path != listed_transformer_path(folder)) ||
        (i == 1 && path != kModules[i].second)) {
      refuse_setting(kModulesFile, "a module in the folder", path);
    }
  }
  return modules.size();
}

// The mode that the Pooling module names, or a list of several. Throws kBadInput if it names none.
json pooling_mode(const fs::path& folder, Prompts& prompts) {
  json modes;
  read_part(folder, kPoolingFile, [&](const json& config) {
    if (config.is_null()) bad_input("the model has {}, but no {}", kModulesFile, kPoolingFile);
    prompts.are_pooled = value_of(config, "include_prompt") != false;
    modes = value_of(config, "pooling_mode");
    if (!modes.is_null()) return;
    for (const auto& [flag, mode] : kPoolingFlags) {
      if (config.value(flag, false)) modes.push_back(mode);
    }
  });
  if (modes.empty()) bad_input("the model's {} names no mode", kPoolingFile);
  return modes.is_array() && modes.size() == 1 ? modes[0] : modes;
}

// Leaves a pooling that is already set.
void read_pooling(const fs::path& folder, SentenceSettings& settings) {
  json mode;
  try {
    mode = pooling_mode(folder, settings.prompts);
  } catch (const Error& error) {
    if (settings.pooling.empty()) refuse_open_pooling(error.what());
  }
  if (!settings.pooling.empty()) return;
  if (mode != "mean" && mode != "cls") refuse_setting(kPoolingFile, "the pooling", mode);
  settings.pooling = mode.get<std::string>();
}

// Mean pooling is the library's own choice for a plain transformer, and a guess for the remains of
// anything else.
void require_plain_transformer(const fs::path& folder) {
  if (fs::exists(folder / kModulesFile)) {
    refuse_open_pooling(fmt::format("the model's {} lists no Pooling module", kModulesFile));
  }
  for (const char* file : {kPoolingFile, kEncoderSettingsFile}) {
    if (!fs::exists(folder / file)) continue;
    refuse_open_pooling(fmt::format("the model has {}, but no {}", file, kModulesFile));
  }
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

void read_prompts(const json& config, Prompts& prompts) {
  // The library always has these two, and so never falls back on "passage" or "corpus".
  prompts.by_name = {{"query", ""}, {"document", ""}};
  const json named = value_of(config, "prompts");
  for (const auto& entry : named.items()) {
    prompts.by_name[entry.key()] = entry.value().is_null() ? "" : entry.value().get<std::string>();
  }
  const json name = value_of(config, "default_prompt_name");
  if (name.is_null()) return;
  prompts.default_name = name.get<std::string>();
  if (prompts.by_name.contains(prompts.default_name)) return;
  bad_input("the model's {} has the default_prompt_name {:.80?}, which is none of its prompts",
            kPromptsFile, prompts.default_name);
}

}  // namespace

std::string Prompts::text(const std::string& name) const {
  const auto found = by_name.find(name);
  return name.empty() || found == by_name.end() ? "" : found->second;
}

std::optional<int32_t> tokenizer_length_limit(const fs::path& folder) {
  const json config = read_settings(transformer_folder(folder), kTokenizerConfigFile);
  const json limit = value_of(config, "model_max_length");
  if (!limit.is_number() || limit < 1) return {};
  return length_limit(limit, kTokenizerConfigFile, "model_max_length");
}

SentenceSettings read_sentence_settings(const fs::path& folder, const std::string& pooling) {
  SentenceSettings settings;
  const size_t modules = count_modules(folder);
  if (modules < 2) {
    if (pooling.empty()) require_plain_transformer(folder);
    if (!pooling.empty()) settings.pooling = pooling;
    return settings;
  }
  settings.normalize = modules == std::size(kModules);
  settings.pooling = pooling;
  read_pooling(folder, settings);
  read_part(folder, kPromptsFile, [&](const json& all) {
    read_prompts(all, settings.prompts);
    const json dimensions = value_of(all, "truncate_dim");
    if (!dimensions.is_null()) refuse_setting(kPromptsFile, "truncate_dim:", dimensions);
  });
  read_part(transformer_folder(folder), kEncoderSettingsFile,
            [&](const json& all) { read_encoder_settings(all, settings); });
  if (!settings.max_seq_length) settings.max_seq_length = tokenizer_length_limit(folder);
  return settings;
}

std::optional<CrossEncoderSettings> read_cross_encoder_settings(const fs::path& folder) {
  std::optional<CrossEncoderSettings> settings;
  if (!fs::exists(folder / kModulesFile)) return settings;
  read_part(folder, kPromptsFile, [&](const json& all) {
    if (value_of(all, "model_type") != "CrossEncoder") return;
    Prompts prompts;
    read_prompts(all, prompts);
    CrossEncoderSettings& found = settings.emplace();
    found.default_prompt = prompts.text(prompts.default_name);
    if (const json name = value_of(all, "activation_fn"); !name.is_null()) {
      found.activation = name.get<std::string>();
    }
  });
  return settings;
}

void write_sentence_files(const fs::path& folder, const SentenceSettings& settings, int32_t width,
                          const fs::path& source) {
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
                  {"include_prompt", settings.prompts.are_pooled}};
  for (const auto& [flag, mode] : kPoolingFlags) pooling[flag] = settings.pooling == mode;
  write_settings(folder, kPoolingFile, pooling);

  json encoder = {{"do_lower_case", settings.do_lower_case}};
  if (settings.max_seq_length) encoder["max_seq_length"] = *settings.max_seq_length;
  write_settings(folder, kEncoderSettingsFile, encoder);

  const std::string& default_name = settings.prompts.default_name;
  json prompts = {{"prompts", settings.prompts.by_name},
                  {"default_prompt_name", default_name.empty() ? json() : json(default_name)},
                  {"similarity_fn_name", "cosine"}};
  if (fs::exists(source / kModulesFile)) {
    const json name = value_of(read_settings(source, kPromptsFile), "similarity_fn_name");
    if (!name.is_null()) prompts["similarity_fn_name"] = name;
  }
  write_settings(folder, kPromptsFile, prompts);
}

}  // namespace berth
