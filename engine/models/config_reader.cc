#include "engine/models/config_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <utility>

#include "common/error.h"
#include "common/json_text.h"
#include "engine/hf/folder.h"
#include "engine/hf/settings_file.h"
#include "engine/models/config.h"

namespace berth {
namespace {

using nlohmann::json;

// The exact one, and then the tanh form's.
constexpr std::array<std::string_view, 3> kGeluNames = {"gelu", "gelu_new", "gelu_pytorch_tanh"};

std::string show(const json& value) {
  return value.is_primitive() || value.empty() ? value.dump() : "a value that is not empty";
}

std::string text_or_shown(const json& value) {
  return value.is_string() ? value.get<std::string>() : show(value);
}

// The real names in a label2id, by id. Empty unless there is just one for each id from 0.
std::vector<std::string> invert_labels(const json& by_name) {
  if (!by_name.is_object()) return {};
  std::multimap<std::string, std::string> named;
  for (const auto& entry : by_name.items()) {
    const json& value = entry.value();
    const std::string id = text_or_shown(value);
    if (entry.key() != "LABEL_" + id) named.emplace(id, entry.key());
  }
  std::vector<std::string> names;
  for (size_t id = 0; id < named.size(); ++id) {
    const auto found = named.find(std::to_string(id));
    if (found == named.end()) return {};
    names.push_back(found->second);
  }
  return names;
}

}  // namespace

std::string architecture_in(const json& config) {
  const auto names = config.find("architectures");
  if (names == config.end() || !names->is_array() || names->empty()) return "";
  return as_text(names->front());
}

std::string model_type_in(const json& config) {
  if (const auto type = config.find("model_type"); type != config.end() && !type->is_null()) {
    return text_or_shown(*type);
  }
  const std::string name = architecture_in(config);
  for (const Family* family : model_families()) {
    for (const char* head : {"For", "Model", "LMHeadModel"}) {
      if (name.starts_with(fmt::format("{}{}", family->class_prefix, head))) {
        return std::string(family->model_type);
      }
    }
  }
  return "";
}

ConfigReader::ConfigReader(const std::string& text, std::optional<float> dropout)
    : config_(parse_settings(text, kConfigFile)), dropout_(dropout) {
  if (!config_.is_object()) bad_input("the model's config.json is not a JSON object");
  if (const std::string type = model_type_in(config_); !type.empty()) config_["model_type"] = type;
}

const json& ConfigReader::at(const char* key) const {
  static const json absent;
  std::string path = fmt::format("/{}", key);
  std::ranges::replace(path, '.', '/');
  const json::json_pointer pointer(path);
  return config_.contains(pointer) ? config_[pointer] : absent;
}

void ConfigReader::refuse(const char* key, const std::string& why) {
  if (!first_refusal_.empty()) return;
  first_refusal_ = fmt::format("the model's config.json has {}: {}, {}", key, show(at(key)), why);
}

void ConfigReader::check() const {
  if (!first_refusal_.empty()) bad_input("{}", first_refusal_);
}

int32_t ConfigReader::integer(const char* key, int32_t otherwise, int32_t least, int32_t most) {
  if (!has(key)) return otherwise;
  const json& value = at(key);
  if (value.is_number_integer() && value >= least && value <= most) return value;
  refuse(key, fmt::format("not a whole number from {} to {}", least, most));
  return least;
}

float ConfigReader::number(const char* key, float otherwise, float least, float most) {
  if (!has(key)) return otherwise;
  const json& value = at(key);
  if (value.is_number() && value >= least && value <= most) return value;
  refuse(key, fmt::format("not a number from {} to {}", least, most));
  return least;
}

float ConfigReader::fraction(const char* key, float otherwise) {
  if (!has(key)) return otherwise;
  const json& value = at(key);
  if (value.is_number() && value >= 0 && value.get<float>() < 1) return value;
  refuse(key, "not a number from 0 to below 1");
  return 0;
}

GeluForm ConfigReader::gelu(const char* key, std::string_view otherwise) {
  one_of(key, otherwise, {kGeluNames.begin(), kGeluNames.end()});
  return gelu_if_any(key, otherwise).value_or(GeluForm::kErf);
}

std::optional<GeluForm> ConfigReader::gelu_if_any(const char* key,
                                                  std::string_view otherwise) const {
  const json name = has(key) ? at(key) : json(otherwise);
  const auto is_named = [&](std::string_view known) { return name == json(known); };
  if (std::ranges::none_of(kGeluNames, is_named)) return std::nullopt;
  return is_named(kGeluNames.front()) ? GeluForm::kErf : GeluForm::kTanh;
}

size_t ConfigReader::one_of(const char* key, std::string_view otherwise,
                            const std::vector<std::string_view>& choices) {
  const json value = has(key) ? at(key) : json(otherwise);
  for (size_t i = 0; i < choices.size(); ++i) {
    if (value == json(choices[i])) return i;
  }
  refuse(key,
         fmt::format("and this version of berth implements only {}", fmt::join(choices, ", ")));
  return 0;
}

void ConfigReader::require(const char* key, const json& only) {
  if (!has(key) || at(key) == only) return;
  refuse(key, "and this version of berth implements only " + show(only));
}

std::set<std::string> ConfigReader::words(const char* key) {
  const json& value = at(key);
  if (!std::ranges::all_of(value, &json::is_string)) refuse(key, "which is not made of strings");
  if (!first_refusal_.empty() || value.is_null()) return {};
  if (!value.is_string()) return {value.begin(), value.end()};
  std::set<std::string> words;
  std::string word;
  for (const unsigned char letter : value.get<std::string>() + '|') {
    if (letter == '|') {
      words.insert(std::exchange(word, {}));
    } else if (letter != ' ') {
      word += static_cast<char>(std::tolower(letter));
    }
  }
  return words;
}

std::vector<std::string> ConfigReader::labels() {
  std::vector<std::string> names = labels_by_id();
  if (!are_placeholders(names) || !has("label2id")) return names;
  std::vector<std::string> inverted = invert_labels(config_["label2id"]);
  // One of another size is left over from an earlier head.
  const bool counted = has("id2label") || has("num_labels");
  if (inverted.empty() || (counted && inverted.size() != names.size())) return names;
  return inverted;
}

std::vector<std::string> ConfigReader::labels_by_id() {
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
    names.push_back(text_or_shown(*name));
  }
  return names;
}

}  // namespace berth
