#include "engine/data/collection_files.h"

#include <fmt/format.h>

#include <vector>

#include "common/error.h"

namespace berth {
namespace {

constexpr const char* kJudgementsFolder = "qrels";

// Empty if there is none. Any of them may be packed with gzip.
fs::path file_named(const fs::path& stem, std::initializer_list<const char*> extensions) {
  for (const char* extension : extensions) {
    for (const char* packing : {"", ".gz"}) {
      fs::path path = stem.string() + extension + packing;
      if (is_file(path)) return path;
    }
  }
  return {};
}

}  // namespace

fs::path judgements_in(const fs::path& path, CollectionUse use) {
  if (!is_folder(path / kJudgementsFolder)) return path;
  std::vector<const char*> splits = {"test", "dev"};
  if (use == CollectionUse::kValidate) splits = {"dev", "test"};
  if (use == CollectionUse::kTrain) splits = {"train"};
  for (const char* split : splits) {
    fs::path file = file_named(path / kJudgementsFolder / split, {".tsv", ".jsonl"});
    if (!file.empty()) return file;
  }
  bad_input("{0} has no {1}/{2}.tsv. To use other judgements, give their file in {0}/{1}",
            path.string(), kJudgementsFolder, splits[0]);
}

std::map<std::string, fs::path> collection_files(const fs::path& file, const std::string& role) {
  if (file.empty()) return {};
  const fs::path judgements = fs::absolute(file).lexically_normal().parent_path();
  if (judgements.filename() != kJudgementsFolder) return {};
  std::map<std::string, fs::path> files;
  for (const char* part : {"corpus", "queries"}) {
    const fs::path found = file_named(judgements.parent_path() / part, {".jsonl"});
    if (!found.empty()) files[role + "_" + part] = found;
  }
  if (files.size() != 1) return files;
  bad_input("{} needs both corpus.jsonl and queries.jsonl beside its {}",
            judgements.parent_path().string(), kJudgementsFolder);
}

}  // namespace berth
