#include "engine/hf/sentence_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>
#include <vector>

#include "common/error.h"
#include "engine/hf/folder.h"
#include "engine/hf/settings_file.h"

namespace berth {
namespace {

using nlohmann::json;

// The older dialect's, for each of kPoolingNames.
constexpr const char* kPoolingFlags[] = {
    "pooling_mode_cls_token",           "pooling_mode_max_tokens",
    "pooling_mode_mean_tokens",         "pooling_mode_mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken"};
constexpr const char* kPoolingFolder = "1_Pooling";

// Each with the Python module that defines it.
constexpr std::pair<std::string_view, std::string_view> kDenseActivations[] = {
    {"Tanh", "activation"}, {"ReLU", "activation"}, {"Identity", "linear"}};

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
      "set `pooling`, such as to mean",
      cause);
}

DenseModule read_dense_module(const fs::path& folder, const std::string& path) {
  const std::string name = fs::path(path) / kConfigFile;
  const char* file = name.c_str();
  DenseModule module;
  read_part(folder, file, [&](json config) {
    if (config.is_null())
      bad_input("the model's {} lists a Dense, but it has no {}", kModulesFile, name);
    const auto take = [&](const char* key, const json& otherwise) {
      const json value = config.value(key, otherwise);
      config.erase(key);
      return value;
    };
    const auto take_size = [&](const char* key) {
      const json size = take(key, json());
      if (!size.is_number_integer() || size < 1 || size > 1 << 16) refuse_setting(file, key, size);
      return size.get<int32_t>();
    };
    module = {take_size("in_features"), take_size("out_features"), take("bias", true).get<bool>()};
    const auto activation = take("activation_function", "torch.nn.Tanh").get<std::string>();
    for (const auto& [known, source] : kDenseActivations) {
      if (is_torch_class(activation, known)) module.activation = known;
    }
    if (module.activation.empty()) refuse_setting(file, "the activation", activation);
    for (const auto& option : config.items()) {
      const json& value = option.value();
      if (value.is_null() || value == false || value == "sentence_embedding") continue;
      refuse_setting(file, fmt::format("{:.80}:", option.key()), value);
    }
  });
  return module;
}

// They must be a Transformer, a Pooling, any Dense modules and perhaps a Normalize. Returns whether
// the Pooling is there.
bool read_modules(const fs::path& folder, SentenceSettings& settings) {
  std::vector<std::pair<std::string, std::string>> modules;
  try {
    read_part(folder, kModulesFile, [&](const json& all) {
      for (size_t i = 0; i < all.size(); ++i) {
        modules.emplace_back(all.at(i).at("type").get<std::string>(), all.at(i).value("path", ""));
      }
    });
  } catch (const Error& error) {
    bad_input(
        "{}. Get the model again (`berth pull` does, for a hub id), or remove that file and set "
        "`pooling`, such as to mean",
        error.what());
  }
  for (size_t i = 0; i < modules.size(); ++i) {
    const auto& [type, path] = modules[i];
    const std::string kind =
        type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1) : "";
    if (i >= 2 && i + 1 == modules.size() && kind == "Normalize") {
      settings.normalize = true;  // Nothing is read from its folder.
      break;
    }
    if (kind != (i == 0   ? "Transformer"
                 : i == 1 ? "Pooling"
                          : "Dense") ||
        i >= 2 + kMostDenseModules) {
      refuse_setting(kModulesFile, "the module", type);
    }
    const bool is_in_place = i == 0   ? path == listed_transformer_path(folder)
                             : i == 1 ? path == kPoolingFolder
                                      : is_plain_name(path);
    if (!is_in_place) refuse_setting(kModulesFile, "a module in the folder", path);
    if (i >= 2) settings.dense_modules.push_back(read_dense_module(folder, path));
  }
  return modules.size() >= 2;
}

// The list of modes that the Pooling module names. Throws kBadInput if it names none.
json listed_modes(const fs::path& folder, Prompts& prompts) {
  json modes;
  read_part(folder, kPoolingFile, [&](const json& config) {
    if (config.is_null()) bad_input("the model has {}, but no {}", kModulesFile, kPoolingFile);
    prompts.are_pooled = value_of(config, "include_prompt") != false;
    modes = value_of(config, "pooling_mode");
    if (!modes.is_null()) return;
    for (size_t i = 0; i < std::size(kPoolingFlags); ++i) {
      if (config.value(kPoolingFlags[i], false)) modes.push_back(kPoolingNames[i].first);
    }
  });
  if (modes.empty()) bad_input("the model's {} names no mode", kPoolingFile);
  return modes.is_array() ? modes : json::array({modes});
}

// Leaves a pooling that is already set.
void read_pooling(const fs::path& folder, SentenceSettings& settings) {
  json modes;
  try {
    modes = listed_modes(folder, settings.prompts);
  } catch (const Error& error) {
    if (settings.pooling.empty()) refuse_open_pooling(error.what());
  }
  if (!settings.pooling.empty()) return;
  for (const json& mode : modes) {
    const auto is_it = [&](const auto& known) { return mode == known.first; };
    if (std::ranges::none_of(kPoolingNames, is_it) || modes.size() > std::size(kPoolingNames)) {
      refuse_setting(kPoolingFile, "the pooling", modes.size() == 1 ? mode : modes);
    }
    settings.pooling += (settings.pooling.empty() ? "" : "+") + mode.get<std::string>();
  }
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

json dense_config(const DenseModule& module) {
  const auto* source = std::ranges::find(kDenseActivations, module.activation,
                                         &std::pair<std::string_view, std::string_view>::first);
  return {{"in_features", module.inputs},
          {"out_features", module.outputs},
          {"bias", module.bias},
          {"activation_function",
           fmt::format("torch.nn.modules.{}.{}", source->second, module.activation)}};
}

// The flags cannot give modes in an order of their own.
json pooling_config(const SentenceSettings& settings, int32_t width) {
  const std::vector<std::string> modes = pooling_modes(settings.pooling);
  json config = {{"word_embedding_dimension", width},
                 {"include_prompt", settings.prompts.are_pooled}};
  json flags;
  std::vector<std::string> flagged;
  for (size_t i = 0; i < std::size(kPoolingFlags); ++i) {
    const bool is_on = std::ranges::count(modes, kPoolingNames[i].first) > 0;
    flags[kPoolingFlags[i]] = is_on;
    if (is_on) flagged.emplace_back(kPoolingNames[i].first);
  }
  config.update(flagged == modes ? flags : json{{"pooling_mode", modes}});
  return config;
}

}  // namespace

bool is_torch_class(std::string_view path, std::string_view name) {
  return path.starts_with("torch.") && path.substr(path.rfind('.') + 1) == name;
}

std::vector<std::string> pooling_modes(std::string_view pooling) {
  std::vector<std::string> modes;
  for (const auto mode : std::views::split(pooling, '+'))
    modes.emplace_back(mode.begin(), mode.end());
  return modes;
}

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
  if (!read_modules(folder, settings)) {
    if (pooling.empty()) require_plain_transformer(folder);
    if (!pooling.empty()) settings.pooling = pooling;
    return settings;
  }
  settings.pooling = pooling;
  read_pooling(folder, settings);
  read_part(folder, kPromptsFile, [&](const json& all) {
    read_prompts(all, settings.prompts);
    const json dimensions = value_of(all, "truncate_dim");
    if (!dimensions.is_null()) refuse_setting(kPromptsFile, "truncate_dim:", dimensions);
    if (const json name = value_of(all, "similarity_fn_name"); !name.is_null()) {
      settings.similarity = name.get<std::string>();
    }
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

void write_sentence_files(const fs::path& folder, const SentenceSettings& settings, int32_t width) {
  json modules;
  const auto add_module = [&](std::string_view type, const std::string& path) {
    modules.push_back({{"idx", modules.size()},
                       {"name", std::to_string(modules.size())},
                       {"path", path},
                       {"type", fmt::format("sentence_transformers.models.{}", type)}});
  };
  add_module("Transformer", "");
  add_module("Pooling", kPoolingFolder);
  for (size_t i = 0; i < settings.dense_modules.size(); ++i) {
    add_module("Dense", usual_dense_folder(i));
    write_settings(folder, fs::path(usual_dense_folder(i)) / kConfigFile,
                   dense_config(settings.dense_modules[i]));
  }
  if (settings.normalize) add_module("Normalize", fmt::format("{}_Normalize", modules.size()));
  write_settings(folder, kModulesFile, modules);
  write_settings(folder, kPoolingFile, pooling_config(settings, width));

  json encoder = {{"do_lower_case", settings.do_lower_case}};
  if (settings.max_seq_length) encoder["max_seq_length"] = *settings.max_seq_length;
  write_settings(folder, kEncoderSettingsFile, encoder);

  const std::string& default_name = settings.prompts.default_name;
  write_settings(
      folder, kPromptsFile,
      {{"prompts", settings.prompts.by_name},
       {"default_prompt_name", default_name.empty() ? json() : json(default_name)},
       {"similarity_fn_name", settings.similarity.empty() ? "cosine" : settings.similarity}});
}

}  // namespace berth
