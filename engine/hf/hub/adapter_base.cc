#include "engine/hf/hub/adapter_base.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "common/error.h"
#include "common/host.h"
#include "engine/hf/adapter_folder.h"
#include "engine/hf/folder.h"
#include "engine/hf/hub/cache.h"
#include "engine/hf/hub/needed_files.h"

namespace berth {
namespace {

constexpr const char* kSettleIt = "Set `base_model` to the base's folder or hub id";

// Where the link to a base lies: under the digest of its first file of weights. Empty if there is
// no cache, or no such file.
fs::path note_of_base(const std::map<std::string, std::string>& digests) {
  if (digests.empty() || default_cache_dir().empty()) return {};
  return default_cache_dir() / "bases" / digests.begin()->second;
}

BaseChoice choose_base(const std::string& name, const LocalModel& adapter, BaseChoice choice) {
  const AdapterConfig config = read_adapter_config(adapter.dir);
  const bool is_local = adapter.commit.empty();
  // PEFT puts a model's further adapters in subfolders, by their names.
  const fs::path within = adapter.dir / kBaseFolder;
  if (choice.model.empty() && is_local && is_folder(within) && !has_adapter(within)) {
    choice.model = within;
  }
  if (choice.model.empty() && config.base.empty()) {
    const fs::path note = note_of_base(base_digests(adapter.dir));
    if (!is_folder(note)) {
      bad_input("{} is an adapter that names no base, as when that was a folder. {}", name,
                kSettleIt);
    }
    choice.model = fs::canonical(note);
  }
  // PEFT reads a path from the working directory. One from the hub is of somebody else's machine.
  for (const fs::path& path : {fs::path(config.base), adapter.dir / config.base}) {
    if (choice.model.empty() && is_local && is_folder(path)) choice.model = fs::canonical(path);
  }
  if (choice.model.empty()) {
    if (!is_model_id(config.base)) {
      bad_input("{} is an adapter for {:.200?}, which is {}. {}", name, config.base,
                is_local ? "neither a folder nor a hub id" : "no hub id", kSettleIt);
    }
    choice.model = config.base;
  }
  if (choice.revision.empty() && choice.model == config.base && !is_folder(choice.model)) {
    choice.revision = config.revision;
  }
  return choice;
}

bool is_among(std::span<const char* const> names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

// What each name of the joined folder leads to.
std::map<std::string, fs::path> join_files(const LocalModel& adapter, const LocalModel& base) {
  const auto has = [&](const std::string& name) {
    return std::ranges::count(adapter.files, name) > 0;
  };
  const bool has_tokenizer = std::ranges::any_of(kVocabularyFiles, has);
  // berth saves those files if, and only if, the trained model has them.
  const bool settles_pooling = has(kModulesFile) || has(kAdapterJobFile);
  const fs::path transformer = transformer_path(base.dir);
  std::map<std::string, fs::path> files;
  for (const fs::path file : base.files) {
    const std::string name = file.parent_path() == transformer ? file.filename() : file;
    if (has_tokenizer && is_among(kTokenizerFiles, name)) continue;
    if (settles_pooling && is_among(kSentenceFiles, name)) continue;
    files[name] = base.dir / file;
  }
  for (const std::string& file : adapter.files) {
    if (file != kTrainedConfigFile) files[file] = adapter.dir / file;
  }
  if (has(kTrainedConfigFile)) files[kConfigFile] = adapter.dir / kTrainedConfigFile;
  return files;
}

}  // namespace

LocalModel with_base(const std::string& name, LocalModel model, const BaseChoice& choice,
                     const ModelLocator& locate) {
  if (!model.is_adapter) {
    if (choice.model.empty() && choice.revision.empty()) return model;
    bad_input("base_model{} is for a PEFT adapter, but {} is a whole model",
              choice.model.empty() ? "_revision" : "", name);
  }
  const StoredAdapter sound(model.dir);  // Before a long download.
  const BaseChoice chosen = choose_base(name, model, choice);
  if (!chosen.revision.empty() && is_folder(chosen.model)) {
    bad_input("base_model_revision is for hub models, but {} is a folder", chosen.model);
  }
  LocalModel base;
  try {
    base = locate(chosen.model, chosen.revision);
  } catch (const Error& error) {
    fail(error.kind(), "the base of the adapter {} is not to be had: {}. {}", name, error.what(),
         kSettleIt);
  }
  if (base.is_adapter) {
    bad_input("the base of {}, {}, is itself an adapter. {}", name, chosen.model, kSettleIt);
  }

  const std::map<std::string, fs::path> files = join_files(model, base);
  model.joined = {.adapter_dir = model.dir,
                  .base = chosen.model,
                  .base_commit = base.commit,
                  .links = std::make_shared<TempDir>()};
  model.dir = model.joined->links->path();
  model.files.clear();
  for (const auto& [file, target] : files) {
    fs::create_directories((model.dir / file).parent_path());
    fs::create_symlink(fs::absolute(target), model.dir / file);
    model.files.push_back(file);
  }
  if (model.unknown_sentence_file.empty() && !files.contains(kAdapterJobFile) &&
      !files.contains(base.unknown_sentence_file)) {
    model.unknown_sentence_file = base.unknown_sentence_file;
  }
  return model;
}

void remember_base(const fs::path& folder, const std::map<std::string, std::string>& digests) {
  const fs::path note = note_of_base(digests_of_base(digests));
  if (note.empty()) return;
  std::error_code ignored;
  fs::create_directories(note.parent_path(), ignored);
  fs::remove(note, ignored);
  fs::create_symlink(fs::absolute(folder), note, ignored);
}

}  // namespace berth
