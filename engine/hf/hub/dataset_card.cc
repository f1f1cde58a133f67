#include "engine/hf/hub/dataset_card.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/units.h"

namespace berth {
namespace {

constexpr uintmax_t kMostCardBytes = 16 * kMiB;
// Aliases let a short card stand for a very long one.
constexpr int64_t kMostCardItems = 1'000'000;

std::string text_if_there(const fs::path& file) {
  if (!is_file(file)) return "";
  if (fs::file_size(file) > kMostCardBytes) {
    bad_input("a data set's {} may have at most {}", file.filename().string(),
              format_bytes(kMostCardBytes));
  }
  return read_file(file);
}

std::string front_matter_of(std::string card) {
  card.erase(0, card.find_first_not_of("\xEF\xBB\xBF \t\r\n"));
  const size_t end = card.find("\n---", 3);
  return card.starts_with("---") && end != card.npos ? card.substr(3, end - 2) : "";
}

class CardReader {
 public:
  explicit CardReader(const fs::path& folder)
      : card_(YAML::Load(front_matter_of(text_if_there(folder / kDatasetCardFile)))),
        overrides_(YAML::Load(text_if_there(folder / kDatasetYamlFile))) {}

  std::vector<DatasetConfig> configs() {
    std::vector<DatasetConfig> configs;
    for (const YAML::Node& entry : items_of(at("configs"))) {
      // Cards of the time of loading scripts list bare names.
      if (entry.IsMap()) configs.push_back(config_of(entry));
    }
    if (configs.empty()) configs.push_back({.name = "default"});
    const std::vector<YAML::Node> infos = items_of(at("dataset_info"));
    for (DatasetConfig& config : configs) {
      for (const YAML::Node& info : infos) {
        spend();
        const bool is_its = (infos.size() == 1 && configs.size() == 1) ||
                            info["config_name"].as<std::string>("default") == config.name;
        if (is_its && config.features.empty()) config.features = class_features(info["features"]);
      }
    }
    return configs;
  }

 private:
  YAML::Node at(const char* key) const {
    for (const YAML::Node* source : {&overrides_, &card_}) {
      if (source->IsMap() && (*source)[key]) return (*source)[key];
    }
    return {};
  }

  void spend() {
    if (++items_ > kMostCardItems) throw YAML::Exception(YAML::Mark::null_mark(), "it is too long");
  }

  // A single value counts as a list of one.
  std::vector<YAML::Node> items_of(const YAML::Node& node) {
    if (!node || node.IsNull()) return {};
    if (!node.IsSequence()) return {node};
    std::vector<YAML::Node> items;
    for (const YAML::Node& item : node) {
      spend();
      items.push_back(item);
    }
    return items;
  }

  DatasetConfig config_of(const YAML::Node& entry) {
    constexpr std::string_view kHeeded[] = {"config_name", "data_dir",    "data_files",
                                            "default",     "description", "version",
                                            "features",    "sep",         "delimiter"};
    DatasetConfig config{.name = entry["config_name"].as<std::string>(),
                         .is_default = entry["default"].as<bool>(false),
                         .data_dir = entry["data_dir"].as<std::string>(""),
                         .features = class_features(entry["features"])};
    for (const auto& member : entry) {
      spend();
      const auto key = member.first.as<std::string>();
      if (std::ranges::count(kHeeded, key) == 0) config.unheeded_key = key;
    }
    for (const YAML::Node& files : items_of(entry["data_files"])) {
      const std::string split = files.IsMap() ? files["split"].as<std::string>() : "train";
      for (const YAML::Node& path : items_of(files.IsMap() ? files["path"] : files)) {
        config.splits[split].push_back(fs::path(path.as<std::string>()).lexically_normal());
      }
    }
    return config;
  }

  // A card has them in a list, or by their numbers.
  std::vector<std::string> class_names_of(const YAML::Node& feature) {
    for (const char* form : {"dtype", "sequence", "list", "large_list"}) {
      const YAML::Node type = feature[form];
      if (!type || !type.IsMap()) continue;
      const YAML::Node inner = type["dtype"] && type["dtype"].IsMap() ? type["dtype"] : type;
      if (!inner["class_label"] || !inner["class_label"]["names"]) continue;
      const YAML::Node written = inner["class_label"]["names"];
      std::vector<std::string> names(written.size());
      size_t place = 0;
      for (const auto& item : written) {
        spend();
        if (written.IsMap()) place = item.first.as<size_t>();
        if (place >= names.size()) return {};
        names[place++] = written.IsMap() ? item.second.as<std::string>() : item.as<std::string>();
      }
      return names;
    }
    return {};
  }

  std::string class_features(const YAML::Node& features) {
    nlohmann::json columns;
    for (const YAML::Node& feature : items_of(features)) {
      const std::vector<std::string> names = class_names_of(feature);
      if (names.empty()) continue;
      columns[feature["name"].as<std::string>()] = {{"_type", "ClassLabel"}, {"names", names}};
    }
    if (columns.is_null()) return "";
    return nlohmann::json{{"info", {{"features", columns}}}}.dump(
        -1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
  }

  const YAML::Node card_;
  const YAML::Node overrides_;
  int64_t items_ = 0;
};

}  // namespace

std::vector<DatasetConfig> read_dataset_configs(const std::string& name, const fs::path& folder) {
  try {
    return CardReader(folder).configs();
  } catch (const YAML::Exception& error) {
    bad_input("the card of {} cannot be read: {:.200?}", name, error.msg);
  }
}

}  // namespace berth
