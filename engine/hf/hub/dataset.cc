#include "engine/hf/hub/dataset.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/glob.h"
#include "engine/hf/hub/cache.h"
#include "engine/hf/hub/client.h"
#include "engine/hf/hub/dataset_card.h"

namespace berth {
namespace {

std::string some_names(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 30;
  const size_t shown = std::min(names.size(), kMostShown);
  return fmt::format("{:.80?}{}", fmt::join(names.begin(), names.begin() + shown, ", "),
                     shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

// The hub's own conversions have no card, and are kept as CONFIG/SPLIT/0000.parquet. Empty for any
// other files.
std::vector<DatasetConfig> converted_configs(const std::vector<std::string>& files) {
  std::vector<DatasetConfig> configs;
  for (const fs::path file : files) {
    if (kind_of_data_file(file.string()).empty()) continue;
    if (!matches_glob("*/*/[0-9][0-9][0-9][0-9].parquet", file)) return {};
    const std::string config = *file.begin(), split = file.parent_path().filename();
    if (configs.empty() || configs.back().name != config) {
      configs.push_back({.name = config, .data_dir = config});
    }
    configs.back().splits[split] = {split + "/*"};
  }
  return configs;
}

const DatasetConfig& chosen_config(const std::string& name, const std::string& wanted,
                                   const std::vector<DatasetConfig>& configs) {
  std::vector<std::string> names;
  std::vector<const DatasetConfig*> chosen;
  for (const DatasetConfig& config : configs) {
    names.push_back(config.name);
    const bool is_default = configs.size() == 1 || config.is_default || config.name == "default";
    if (wanted.empty() ? is_default : config.name == wanted) chosen.push_back(&config);
  }
  if (chosen.size() == 1) return *chosen.front();
  bad_input("{} has {}; set dataset_config_name to one of {}", name,
            wanted.empty() ? "no one default configuration"
                           : fmt::format("no configuration {:.80?}", wanted),
            some_names(names));
}

std::vector<std::string> files_under(const std::string& folder, std::vector<std::string> files) {
  std::string prefix = (fs::path(folder) / "").lexically_normal();
  if (prefix == "." || prefix == "./") prefix.clear();
  std::erase_if(files, [&](const std::string& file) { return !file.starts_with(prefix); });
  for (std::string& file : files) file.erase(0, prefix.size());
  return files;
}

}  // namespace

Dataset::Dataset(const Choice& choice, const DownloadProgress& progress, const RetryPause& pause)
    : name_(choice.name), progress_(progress) {
  if (is_folder(name_)) {
    if (!choice.revision.empty()) {
      bad_input("dataset_revision is for the hub's data sets, but {} is a folder", name_);
    }
    folder_ = fs::absolute(name_);
    settle_splits(choice.config, files_in_data_folder(folder_));
    return;
  }
  if (!is_model_id(name_)) {
    bad_input("dataset_name {:?} is neither a folder nor a hub id such as stanfordnlp/imdb", name_);
  }
  if (!choice.revision.empty() && !is_revision(choice.revision)) {
    bad_input("dataset_revision {:?} is not a branch, a tag or a commit", choice.revision);
  }
  const std::string revision = choice.revision.empty() ? "main" : choice.revision;
  const HubSettings settings = hub_settings_from_environment();
  cache_ = std::make_unique<HubCache>(settings.cache, RepoKind::kDataset, name_);
  commit_ = is_commit(revision) ? revision : cache_->commit_of(revision);
  const bool can_stand_in = !commit_.empty() && cache_->listing(commit_).has_value();
  client_ = std::make_unique<HubClient>(settings, RepoKind::kDataset, name_, pause,
                                        can_stand_in ? RetryFrom::kFirstAnswer : RetryFrom::kStart);
  std::vector<std::string> files;
  try {
    files = pin(revision);
  } catch (const HubUnreachable& error) {
    if (!can_stand_in) {
      fail(ErrorKind::kSystem, "cannot get {}: the cache at {} lacks what is needed, and {}", name_,
           settings.cache.string(), error.what());
    }
    if (!settings.offline) outage_ = error.what();
    files = cache_->listing(commit_).value();
  }
  folder_ = cache_->snapshot(commit_);
  for (const char* card : {kDatasetCardFile, kDatasetYamlFile}) {
    if (std::ranges::binary_search(files, card)) fetch(card);
  }
  cache_->remember_commit(revision, commit_);
  settle_splits(choice.config, files);
}

Dataset::~Dataset() = default;

// Returns the commit's files.
std::vector<std::string> Dataset::pin(const std::string& revision) {
  const std::string commit = is_commit(revision) ? revision : client_->commit_of(revision);
  std::optional<std::vector<std::string>> files = cache_->listing(commit);
  if (!files) {
    files = client_->tree(commit);
    cache_->remember_listing(commit, *files);
  }
  commit_ = commit;
  return *files;
}

void Dataset::settle_splits(const std::string& config, const std::vector<std::string>& files) {
  const std::string script = fs::path(name_).filename().string() + ".py";
  if (std::ranges::binary_search(files, script)) {
    bad_input(
        "{} is made by the script {}, and berth runs no code that comes with data. If the hub has "
        "converted it, set `dataset_revision: refs/convert/parquet`",
        name_, script);
  }
  std::vector<DatasetConfig> configs = read_dataset_configs(name_, folder_);
  if (!std::ranges::binary_search(files, kDatasetCardFile)) {
    if (std::vector<DatasetConfig> converted = converted_configs(files); !converted.empty()) {
      configs = std::move(converted);
    }
  }
  const DatasetConfig& chosen = chosen_config(name_, config, configs);
  if (!chosen.unheeded_key.empty()) {
    bad_input(
        "the card of {} has its files read with the option {:.80?}, which berth does not follow. "
        "Download them, and give them as train_file with the keys that say the same",
        name_, chosen.unheeded_key);
  }
  features_ = chosen.features;
  const std::vector<std::string> within = files_under(chosen.data_dir, files);
  for (const auto& [split, patterns] :
       chosen.splits.empty() ? infer_splits(within) : chosen.splits) {
    for (const std::string& path : patterns) {
      if (has_wildcard(path) || std::ranges::count(within, path) > 0) continue;
      bad_input("the card of {} lists the file {:.200?}, which is not there", name_, path);
    }
    for (const std::string& file : files_of_split(within, patterns)) {
      files_[split].push_back((fs::path(chosen.data_dir) / file).lexically_normal());
    }
  }
  if (files_.empty()) {
    bad_input("{} has no data file that berth reads, such as Parquet, JSON or CSV. It has {}",
              name_, files.empty() ? "no file at all" : some_names(files));
  }
}

std::vector<std::string> Dataset::splits() const {
  std::vector<std::string> names;
  names.reserve(files_.size());
  for (const auto& [split, files] : files_) names.push_back(split);
  return names;
}

const std::vector<std::string>& Dataset::files_of(const std::string& split) const {
  if (const auto found = files_.find(split); found != files_.end()) return found->second;
  bad_input("{} has no split {:.80?}; it has {}{}", name_, split, some_names(splits()),
            split.find_first_of("[+") == std::string::npos
                ? ""
                : ". A split is read whole and alone: for a part, use max_steps or filter");
}

void Dataset::fetch(const std::string& file) {
  if (!cache_ || cache_->has(commit_, file)) return;
  try {
    const std::optional<RemoteFile> remote = client_->describe(commit_, file);
    if (!remote) fail(ErrorKind::kSystem, "the hub lists {} of {}, but lacks it", file, name_);
    cache_->add(commit_, file, remote->etag,
                [&](File& into) { client_->download(*remote, into, progress_); });
  } catch (const HubUnreachable& error) {
    fail(ErrorKind::kSystem, "cannot get {} of {}: the cache lacks it, and {}", file, name_,
         error.what());
  }
}

}  // namespace berth
