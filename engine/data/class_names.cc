#include "engine/data/class_names.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "common/json_limits.h"
#include "common/json_text.h"
#include "engine/data/column_names.h"
#include "engine/data/columnar.h"
#include "engine/data/json_lines.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr uintmax_t kMostFeatureBytes = 4 * kMiB;

// What is at that key, or null.
const nlohmann::json& feature_member(const nlohmann::json& object, std::string_view key) {
  static const nlohmann::json kNull;
  return object.contains(key) ? object[key] : kNull;
}

// `info` is as in a schema: {"info": {"features": {COLUMN: {"_type": "ClassLabel", "names": []}}}}.
std::vector<std::string> class_names_in(const DataFile& file, const std::string& info,
                                        const std::string& column) {
  if (info.empty()) return {};
  const nlohmann::json all = json_excess(info).empty()
                                 ? nlohmann::json::parse(info, nullptr, /*allow_exceptions=*/false)
                                 : nlohmann::json();
  if (!all.is_object()) bad_input("{} is damaged: its metadata is not JSON", file.name);
  const nlohmann::json* feature =
      &feature_member(feature_member(feature_member(all, "info"), "features"), column);
  if (feature->is_array() && feature->size() == 1) feature = &feature->front();
  if (feature->contains("feature")) feature = &feature->at("feature");
  if (feature_member(*feature, "_type") != "ClassLabel") return {};

  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const nlohmann::json& written : feature_member(*feature, "names")) {
    const std::string& name = names.emplace_back(canonical_label(trim_space(as_text(written))));
    // Such names cannot tell the classes apart, and the numbers can.
    if (name.empty() || !seen.insert(name).second) return {};
  }
  return names;
}

std::vector<std::string> declared_class_names(const DataFile& file, const std::string& column) {
  std::vector<std::string> names;
  if (!file.features.empty()) {
    if (fs::file_size(file.features) > kMostFeatureBytes) {
      bad_input("the features of {} are over {}", file.name, format_bytes(kMostFeatureBytes));
    }
    names = class_names_in(file, read_file(file.features), column);
  }
  if (!names.empty() || !is_columnar(file)) return names;
  return class_names_in(file, open_columnar(file)->dataset_info(), column);
}

// By the first row that has a value.
bool holds_strings(const DataFile& file, const std::string& column) {
  JsonLinesReader rows(file, {column}, {});
  rows.accept_any_value();
  rows.keep_objects();
  for (Record row; rows.next(row);) {
    const nlohmann::json value = feature_member(nlohmann::json::parse(row.object), column);
    if (!value.empty()) return value.front().is_string();
  }
  return false;
}

}  // namespace

DeclaredNames::DeclaredNames(const DataFile& file, const std::string& column, bool is_table)
    : names_(declared_class_names(file, column)) {
  bool is_ambiguous = false;
  for (size_t i = 0; i < names_.size(); ++i) {
    const size_t number = column_position(names_[i]).value_or(i);
    is_ambiguous |= number != i && number < names_.size();
  }
  if (!is_ambiguous) return;
  if (is_table) {
    bad_input(
        "{}: the card names the classes of {} as {}, so its cells may be those names or count them "
        "from 0. Give the file as train_file, which reads them as they stand",
        file.name, excerpt(column), excerpts(names_));
  }
  cells_are_names_ = holds_strings(file, column);
}

bool DeclaredNames::has(std::string_view name) const {
  return std::ranges::count(names_, canonical_label(name)) > 0;
}

const std::string* DeclaredNames::name_of(std::string_view cell) const {
  if (names_.empty() || cells_are_names_) return nullptr;
  const size_t number = column_position(canonical_label(trim_space(cell))).value_or(names_.size());
  return number < names_.size() ? &names_[number] : nullptr;
}

bool DeclaredNames::is_miscounted(std::string_view cell) const {
  const auto is_number = [](std::string_view text) { return column_position(text).has_value(); };
  return !cells_are_names_ && is_number(canonical_label(cell)) && name_of(cell) == nullptr &&
         has(cell) &&
         std::ranges::any_of(names_, [&](auto& name) { return name_of(name) != nullptr; });
}

}  // namespace berth
