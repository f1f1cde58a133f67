#include "engine/hf/settings_file.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <span>

#include "common/error.h"
#include "common/json_limits.h"
#include "common/units.h"

namespace berth {
namespace {

constexpr std::array kPlaceSuffixes = {"_path", "_file", "_dir"};
// Of the objects whose keys are labels, tokens or other names that a user chose.
constexpr std::array kNameTableSuffixes = {"2id",          "_to_id",  "2label",          "labels",
                                           "label_map",    "_tokens", "_tokens_encoder", "vocab",
                                           "chat_template"};

bool ends_with_any(std::string_view key, std::span<const char* const> suffixes) {
  return std::ranges::any_of(suffixes, [&](const char* suffix) { return key.ends_with(suffix); });
}

}  // namespace

std::string read_model_text(const fs::path& folder, const std::string& name) {
  constexpr int64_t kMostBytes = 64 * kMiB;
  if (File::open(folder / name).size() > kMostBytes) {
    bad_input("the model's {} is over the limit of {}", name, format_bytes(kMostBytes));
  }
  return read_file(folder / name);
}

nlohmann::json parse_settings(std::string_view text, std::string_view name) {
  if (const std::string excess = json_excess(text); !excess.empty()) {
    bad_input("the model's {} {}", name, excess);
  }
  try {
    nlohmann::json value = nlohmann::json::parse(text);
    if (!value.is_structured()) bad_input("the model's {} is not a JSON object", name);
    return value;
  } catch (const nlohmann::json::parse_error& error) {
    bad_input("the model's {} is not a JSON object: it is malformed at line {}", name,
              1 + std::ranges::count(text.substr(0, error.byte - 1), '\n'));
  } catch (const nlohmann::json::out_of_range&) {
    bad_input("the model's {} holds a number that is too large", name);
  }
}

nlohmann::json read_settings(const fs::path& folder, const std::string& name) {
  if (!is_file(folder / name)) return {};
  return parse_settings(read_model_text(folder, name), name);
}

void write_settings(const fs::path& folder, const std::string& name, const nlohmann::json& value) {
  fs::create_directories((folder / name).parent_path());
  write_file(folder / name, value.dump(2) + "\n");
}

void erase_paths(nlohmann::json& settings) {
  if (settings.is_array()) {
    for (nlohmann::json& element : settings) erase_paths(element);
  }
  if (!settings.is_object()) return;
  auto& fields = settings.get_ref<nlohmann::json::object_t&>();
  std::erase_if(fields, [](const auto& field) {
    return field.second.is_string() && ends_with_any(field.first, kPlaceSuffixes);
  });
  for (auto& [key, value] : fields) {
    if (!ends_with_any(key, kNameTableSuffixes)) erase_paths(value);
  }
}

}  // namespace berth
