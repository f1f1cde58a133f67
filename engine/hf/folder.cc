#include "engine/hf/folder.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "common/error.h"
#include "common/json_text.h"
#include "engine/hf/settings_file.h"

namespace berth {
namespace {

// The subfolders of modules.json's modules of that type. A damaged file is for the task that needs
// the rest of it to refuse.
std::vector<std::string> listed_paths(const fs::path& folder, std::string_view type) {
  try {
    std::vector<std::string> paths;
    for (const nlohmann::json& module : read_settings(folder, kModulesFile)) {
      if (!module.at("type").get<std::string>().ends_with(type)) continue;
      const auto path = module.at("path").get<std::string>();
      if (is_plain_name(path)) paths.push_back(path);
    }
    return paths;
  } catch (const nlohmann::json::exception&) {
    return {};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

const char* job_settings_file(const fs::path& folder) {
  for (const char* name : {kReportName, kUnfinishedJobFile, kAdapterJobFile}) {
    if (fs::exists(folder / name)) return name;
  }
  return kReportName;
}

bool is_side_file(const std::string& name) {
  const fs::path path = name;
  return name == kGenerationFile || name == kChatTemplateFile ||
         (path.parent_path() == kChatTemplatesFolder && path.extension() == ".jinja" &&
          is_plain_name(path.filename().string()));
}

std::vector<std::string> side_files(const fs::path& folder) {
  std::vector<std::string> names = {kGenerationFile, kChatTemplateFile};
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder / kChatTemplatesFolder, absent)) {
    names.push_back(kChatTemplatesFolder / entry.path().filename());
  }
  std::erase_if(names,
                [&](const auto& name) { return !is_side_file(name) || !is_file(folder / name); });
  std::ranges::sort(names);
  return names;
}

std::string listed_transformer_path(const fs::path& folder) {
  const std::vector<std::string> paths = listed_paths(folder, ".Transformer");
  return paths.empty() ? "" : paths.front();
}

std::string transformer_path(const fs::path& folder) {
  const std::string path = listed_transformer_path(folder);
  return is_file(folder / path / kConfigFile) ? path : "";
}

std::vector<std::string> sentence_files(const fs::path& transformer) {
  return {kModulesFile, transformer / kEncoderSettingsFile, kPromptsFile, kPoolingFile};
}

std::vector<std::string> dense_folders(const fs::path& folder) {
  std::vector<std::string> paths = listed_paths(folder, ".Dense");
  paths.resize(std::min(paths.size(), kMostDenseModules));
  return paths;
}

std::string usual_dense_folder(size_t index) { return fmt::format("{}_Dense", index + 2); }

std::string dense_weights_file(const fs::path& folder, const fs::path& module) {
  for (const char* entry : kDenseWeightsEntries) {
    if (is_file(folder / module / entry)) return module / entry;
  }
  return "";
}

std::vector<std::string> dense_files(const fs::path& folder) {
  std::vector<std::string> files;
  for (const fs::path module : dense_folders(folder)) {
    files.push_back(module / kConfigFile);
    files.push_back(dense_weights_file(folder, module));
  }
  std::erase(files, "");
  return files;
}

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
    const std::string shard = as_text(entry);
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
  const fs::path inner = transformer_folder(folder);
  const std::vector<std::string> files = weight_files(inner);
  if (files.empty()) return is_file(inner / kWeightsHeaderFile);
  return std::ranges::all_of(files, [&](const auto& file) { return is_file(inner / file); });
}

}  // namespace berth
