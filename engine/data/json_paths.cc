#include "engine/data/json_paths.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>

#include "engine/data/column_names.h"
#include "engine/data/text.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

std::vector<std::string> steps_of_path(std::string path) {
  std::ranges::replace(path, '[', '.');
  std::erase(path, ']');
  return split_at(path, ".");
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the object.
std::optional<ordered_json> follow_path(const ordered_json& value,
                                        std::span<const std::string> steps) {
  if (steps.empty()) return value;
  const std::string& step = steps.front();
  if (value.is_object() && value.contains(step)) return follow_path(value[step], steps.subspan(1));
  if (!value.is_array()) return std::nullopt;
  if (step == "*" || step.empty()) {
    ordered_json each = ordered_json::array();
    for (const ordered_json& item : value) {
      each.push_back(follow_path(item, steps.subspan(1)).value_or(nullptr));
    }
    return each;
  }
  const size_t place = column_position(step).value_or(value.size());
  return place < value.size() ? follow_path(value[place], steps.subspan(1)) : std::nullopt;
}

// NOLINTNEXTLINE(misc-no-recursion): likewise.
void list_leaves(const ordered_json& value, const std::string& path,
                 std::vector<std::string>& paths) {
  if (value.is_object()) {
    for (const auto& member : value.items()) {
      list_leaves(member.value(), path + "." + member.key(), paths);
    }
  } else if (value.is_array() && !value.empty()) {
    list_leaves(value[0], path + ".0", paths);
  } else {
    paths.push_back(path);
  }
}

}  // namespace

std::string with_paths_as_keys(std::string_view object, const std::vector<std::string>& paths) {
  const ordered_json row = ordered_json::parse(object);
  std::string text(object.substr(0, object.rfind('}')));
  for (const std::string& path : paths) {
    if (row.contains(path)) continue;
    if (const std::optional<ordered_json> value = follow_path(row, steps_of_path(path))) {
      text += "," + ordered_json(path).dump() + ":" + value->dump();
    }
  }
  return text + "}";
}

std::vector<std::string> nested_paths(std::string_view object) {
  const ordered_json row = ordered_json::parse(object);
  std::vector<std::string> paths;
  for (const auto& member : row.items()) {
    if (member.value().is_structured()) list_leaves(member.value(), member.key(), paths);
  }
  return paths;
}

}  // namespace berth
