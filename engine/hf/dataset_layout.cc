#include "engine/hf/dataset_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

#include "common/glob.h"
#include "common/units.h"

namespace berth {
namespace {

// Where as many files are of two kinds, the earlier wins.
constexpr std::pair<std::string_view, std::string_view> kKindsOfData[] = {
    {"parquet", "parquet"}, {"pq", "parquet"},  {"arrow", "arrow"},  {"feather", "arrow"},
    {"jsonl", "json"},      {"json", "json"},   {"ndjson", "json"},  {"csv", "csv"},
    {"tsv", "tsv"},         {"conll", "conll"}, {"conllu", "conll"}, {"fasta", "fasta"},
    {"fa", "fasta"},        {"faa", "fasta"},   {"txt", "text"}};

constexpr std::pair<const char*, const char*> kSplitWords[] = {
    {"train", "train"},      {"train", "training"}, {"validation", "validation"},
    {"validation", "valid"}, {"validation", "dev"}, {"validation", "val"},
    {"test", "test"},        {"test", "testing"},   {"test", "eval"},
    {"test", "evaluation"}};

constexpr const char* kWordBreak = "[-._ 0-9]";
constexpr const char* kShardNumbers = "-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]*.*";

bool only_describes_data(const fs::path& file) {
  constexpr std::string_view kNames[] = {"README.md",         "config.json",
                                         "dataset_info.json", "dataset_infos.json",
                                         "dataset_dict.json", "state.json"};
  return std::ranges::count(kNames, file.filename().string()) > 0;
}

// Folders such as __pycache__ count only if they are asked for.
bool is_matched(const std::string& file, const std::string& pattern) {
  const auto special_folders = [](const fs::path& path) {
    return std::ranges::count_if(
        path.parent_path(), [](const fs::path& name) { return name.string().starts_with("__"); });
  };
  const fs::path path(file);
  return matches_glob(pattern, file) && special_folders(path) == special_folders(pattern) &&
         (!only_describes_data(path) || path.filename() == fs::path(pattern).filename());
}

// Each form has {0} for a split's word, and {1} for what may stand beside it.
SplitPatterns splits_by_words(const std::vector<std::string>& files,
                              std::initializer_list<const char*> forms) {
  SplitPatterns splits;
  for (const auto& [split, word] : kSplitWords) {
    for (const char* form : forms) {
      std::string pattern = fmt::format(fmt::runtime(form), word, kWordBreak);
      const auto matches = [&](const std::string& file) { return is_matched(file, pattern); };
      if (std::ranges::any_of(files, matches)) splits[split].push_back(std::move(pattern));
    }
  }
  return splits;
}

}  // namespace

std::string kind_of_data_file(std::string_view path) {
  std::string name = fs::path(path).filename().string() + ".";
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter & 0xFF));
  for (const auto& [suffix, kind] : kKindsOfData) {
    if (name.find(fmt::format(".{}.", suffix)) != std::string::npos) return std::string(kind);
  }
  return "";
}

std::vector<std::string> files_in_data_folder(const fs::path& folder) {
  const std::vector<std::string> all = files_within(folder);
  std::vector<std::string> files = all;
  for (const fs::path state : all) {
    if (state.filename() != "state.json" || fs::file_size(folder / state) > kMiB) continue;
    const auto saved =
        nlohmann::json::parse(read_file(folder / state), nullptr, /*allow_exceptions=*/false);
    if (!saved.contains("_data_files")) continue;
    std::erase_if(files, [&](const fs::path& file) {
      const nlohmann::json entry = {{"filename", file.filename().string()}};
      return file.extension() == ".arrow" && file.parent_path() == state.parent_path() &&
             std::ranges::count(saved["_data_files"], entry) == 0;
    });
  }
  return files;
}

SplitPatterns infer_splits(const std::vector<std::string>& files) {
  SplitPatterns splits;
  for (const std::string& file : files) {
    if (!is_matched(file, fmt::format("data/*{}", kShardNumbers))) continue;
    const std::string name = fs::path(file).filename();
    const std::string split =
        name.substr(0, name.rfind("-of-") - std::string_view("-00000").size());
    splits[split] = {fmt::format("data/{}{}", split, kShardNumbers)};
  }
  if (splits.empty()) {
    splits = splits_by_words(
        files, {"**/{0}/**/*", "**/{0}{1}*/**/*", "**/*{1}{0}/**/*", "**/*{1}{0}{1}*/**/*"});
  }
  if (splits.empty()) splits = splits_by_words(files, {"**/{0}{1}*", "**/*{1}{0}{1}*"});
  if (splits.empty()) splits["train"] = {"**"};
  return splits;
}

std::vector<std::string> files_of_split(const std::vector<std::string>& files,
                                        const std::vector<std::string>& patterns) {
  std::vector<std::string> found;
  std::set<std::string_view> seen;
  std::map<std::string, int, std::less<>> counts;
  for (const std::string& pattern : patterns) {
    for (const std::string& file : files) {
      if (!is_matched(file, pattern) || !seen.insert(file).second) continue;
      found.push_back(file);
      ++counts[kind_of_data_file(file)];
    }
  }
  const std::string_view commonest = std::ranges::max(kKindsOfData, {}, [&](const auto& entry) {
                                       return counts[std::string(entry.second)];
                                     }).second;
  std::erase_if(found,
                [&](const std::string& file) { return kind_of_data_file(file) != commonest; });
  return found;
}

}  // namespace berth
