#include "engine/hf/folder.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "common/artifact_store.h"
#include "common/error.h"
#include "engine/hf/settings_file.h"

namespace berth {
namespace {

bool is_file(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

}  // namespace

std::vector<std::string> shards_of(const fs::path& index) {
  const std::string name = index.filename();
  const nlohmann::json contents = read_settings(index.parent_path(), name);
  const auto map = contents.find("weight_map");
  if (map == contents.end() || !map->is_object() || map->empty()) {
    bad_input("the model's {} has no weight_map", name);
  }
  const std::string extension = index.stem().stem().extension();
  std::set<std::string> shards;
  for (const nlohmann::json& entry : *map) {
    const std::string shard = entry.is_string() ? entry.get<std::string>() : entry.dump();
    if (!is_plain_name(shard) || !shard.ends_with(extension)) {
      bad_input("the model's {} lists {:.128?}, which is not the name of a {} file beside it", name,
                shard, extension);
    }
    shards.insert(shard);
  }
  if (std::ssize(shards) > kMostShards) {
    bad_input("the model's {} lists {} shards, and the limit is {}", name, shards.size(),
              kMostShards);
  }
  return {shards.begin(), shards.end()};
}

std::vector<std::string> weight_files(const fs::path& folder) {
  for (const char* entry : kWeightsEntries) {
    if (!is_file(folder / entry)) continue;
    std::vector<std::string> files;
    if (is_weights_index(entry)) files = shards_of(folder / entry);
    files.insert(files.begin(), entry);
    return files;
  }
  return {};
}

bool has_weights(const fs::path& folder) {
  const std::vector<std::string> files = weight_files(folder);
  return !files.empty() &&
         std::ranges::all_of(files, [&](const auto& file) { return is_file(folder / file); });
}

}  // namespace berth
