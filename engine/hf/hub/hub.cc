#include "engine/hf/hub/hub.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <optional>
#include <span>
#include <utility>

#include "common/error.h"
#include "engine/hf/folder.h"
#include "engine/hf/hub/cache.h"
#include "engine/hf/hub/client.h"
#include "engine/hf/hub/needed_files.h"
#include "engine/hf/hub/settings.h"

namespace berth {
namespace {

// Nothing says whether those weights are its base, or have it merged in.
[[noreturn]] void refuse_adapter_beside_weights(const std::string& model) {
  bad_input(
      "{} has a PEFT adapter beside its weights. If those are its base, give the adapter a folder "
      "of its own, and set `base_model` to theirs; if they have it merged in, use a copy without "
      "{}",
      model, kAdapterFile);
}

// Brings one revision of a hub model into the cache.
class ModelFetch {
 public:
  ModelFetch(const HubSettings& settings, const std::string& id, std::string revision,
             const DownloadProgress& progress, const RetryPause& pause, RetryFrom retry_from)
      : id_(id),
        revision_(std::move(revision)),
        offline_(settings.offline),
        progress_(progress),
        cache_(settings.cache, RepoKind::kModel, id),
        client_(settings, RepoKind::kModel, id, pause, retry_from) {}

  LocalModel run(ModelParts parts) {
    pin();
    const bool is_adapter = fetch_optional(kAdapterFile, /*can_do_without=*/true);
    std::vector<std::string> files = is_adapter ? fetch_adapter() : fetch_model(parts);
    // Last, so that a failed update leaves the older snapshot in use.
    cache_.remember_commit(revision_, commit_);
    return {.dir = folder(),
            .files = std::move(files),
            .commit = commit_,
            .outage = outage_,
            .unknown_sentence_file = unknown_sentence_file(),
            .is_adapter = is_adapter};
  }

 private:
  fs::path folder() const { return cache_.snapshot(commit_); }

  std::vector<std::string> fetch_model(ModelParts parts) {
    fetch_optional(kConfigFile, cache_.has(commit_, kModulesFile));
    fetch_sentence_files();
    fetch_optional(transformer_ / kTokenizerConfigFile, /*can_do_without=*/true);
    list(ModelParts::kConfig);
    if (parts >= ModelParts::kTokenizer) {
      fetch_tokenizer();
      list(ModelParts::kTokenizer);  // Before a long download.
    }
    if (parts >= ModelParts::kShapes) fetch_dense_weights();
    if (parts == ModelParts::kShapes) fetch_shapes();
    if (parts == ModelParts::kWeights) {
      fetch_side_files();
      fetch_weights();
    }
    return list(parts);
  }

  // The weights come last, so that a snapshot that has them has the rest too.
  std::vector<std::string> fetch_adapter() {
    const bool may_be_whole = has_any(kAdapterWeightsEntries);
    if (fetch_optional(kConfigFile, may_be_whole)) {
      for (const char* entry : kWeightsEntries) {
        if (has_there(entry)) refuse_adapter_beside_weights(id_);
      }
    }
    for (const char* file : {kTrainedConfigFile, kAdapterJobFile})
      fetch_optional(file, may_be_whole);
    for (const char* file : kTokenizerFiles) fetch_optional(file, may_be_whole);
    fetch_sentence_files();
    fetch_dense_weights();
    fetch_side_files();
    for (const char* entry : kAdapterWeightsEntries) {
      if (fetch_optional(entry, may_be_whole)) break;
    }
    return adapter_files(id_, folder());
  }

  // Whether the model has the file, as far as can be told. It is not downloaded.
  bool has_there(const std::string& file) {
    if (cache_.has(commit_, file)) return true;
    try {
      return !cache_.is_known_absent(commit_, file) && ask(commit_, file).has_value();
    } catch (const HubUnreachable&) {
      if (has_answered_) throw;
      return false;
    }
  }

  std::vector<std::string> list(ModelParts parts) {
    return needed_files(id_, folder(), parts, [&](const std::string& file) {
      return cache_.has(commit_, file) || (!failure_ && ask(commit_, file).has_value());
    });
  }

  // Once the hub has failed, it is not waited for again.
  std::optional<RemoteFile> ask(const std::string& revision, const std::string& file) {
    if (failure_) std::rethrow_exception(failure_);
    try {
      std::optional<RemoteFile> remote = client_.describe(revision, file);
      has_answered_ = true;
      return remote;
    } catch (const HubUnreachable&) {
      failure_ = std::current_exception();
      throw;
    } catch (const HubDenial& denial) {
      if (!cache_.has(commit_, kConfigFile) && !cache_.has(commit_, kAdapterFile)) throw;
      bad_input("{}. To use the cache's copy, of commit {}, set HF_HUB_OFFLINE=1", denial.what(),
                commit_);
    }
  }

  void pin() {
    commit_ = is_commit(revision_) ? revision_ : cache_.commit_of(revision_);
    if (commit_ == revision_) return;
    for (const char* file : {kConfigFile, kModulesFile, kAdapterFile}) {
      std::optional<RemoteFile> remote;
      try {
        remote = ask(revision_, file);
      } catch (const HubUnreachable& error) {
        if (commit_.empty()) throw;
        if (!offline_) outage_ = error.what();
        return;
      }
      if (!remote) continue;
      commit_ = remote->commit;
      if (!cache_.has(commit_, file)) download(*remote);
      return;
    }
    bad_input("{} is not a folder here, nor a model on the hub with a {} at revision {}", id_,
              kConfigFile, revision_);
  }

  void download(const RemoteFile& file) {
    cache_.add(commit_, file.name, file.etag,
               [&](File& into) { client_.download(file, into, progress_); });
  }

  // Returns whether the model has the file.
  bool fetch(const std::string& file) {
    if (cache_.has(commit_, file)) return true;
    const std::optional<RemoteFile> remote = ask(commit_, file);
    if (remote) download(*remote);
    return remote.has_value();
  }

  bool is_settled(const std::string& file) const {
    return cache_.has(commit_, file) || cache_.is_known_absent(commit_, file);
  }

  // The same, for a file that many models lack. Other programs leave no mark of which are absent,
  // so with no hub at all a snapshot that `can_do_without` the file is taken as it is.
  bool fetch_optional(const std::string& file, bool can_do_without) {
    if (is_settled(file)) return cache_.has(commit_, file);
    try {
      if (fetch(file)) return true;
      cache_.remember_absent(commit_, file);
    } catch (const HubUnreachable&) {
      if (has_answered_ || !can_do_without) throw;
    }
    return false;
  }

  bool has_any(std::span<const char* const> files) const {
    return std::ranges::any_of(
        files, [&](const char* file) { return cache_.has(commit_, transformer_ / file); });
  }

  void fetch_sentence_files() {
    if (!fetch_optional(kModulesFile, /*can_do_without=*/true)) return;
    if (const fs::path listed = listed_transformer_path(folder()); !listed.empty()) {
      fetch_optional(listed / kConfigFile, has_any(kVocabularyFiles));
    }
    transformer_ = transformer_path(folder());
    for (const std::string& file : sentence_files(transformer_)) {
      fetch_optional(file, /*can_do_without=*/true);
    }
    for (const fs::path module : dense_folders(folder())) {
      fetch_optional(module / kConfigFile, /*can_do_without=*/true);
    }
  }

  // A job that needs them is refused if they are missing.
  void fetch_dense_weights() {
    for (const fs::path module : dense_folders(folder())) {
      for (const char* entry : kDenseWeightsEntries) {
        if (fetch_optional(module / entry, /*can_do_without=*/true)) break;
      }
    }
  }

  std::string unknown_sentence_file() const {
    if (has_answered_) return "";
    for (const std::string& file : sentence_files(transformer_)) {
      if (!is_settled(file)) return file;
      if (!cache_.has(commit_, kModulesFile)) break;
    }
    return "";
  }

  // The vocabulary comes last, so that a snapshot that has one also has the files that adjust it.
  void fetch_tokenizer() {
    std::array files = kTokenizerFiles;
    std::stable_partition(files.begin(), files.end(), [](std::string_view file) {
      return std::ranges::count(kVocabularyFiles, file) == 0;
    });
    for (const std::string_view file : files) {
      const bool has_vocabulary = has_any(kVocabularyFiles);
      const bool is_last_resort = file == kFairseqPiecesFile || file == kDebertaPiecesFile;
      if (!has_vocabulary || !is_last_resort) fetch_optional(transformer_ / file, has_vocabulary);
    }
  }

  void fetch_side_files() {
    fetch_optional(kGenerationFile, /*can_do_without=*/true);
    fetch_optional(kReportName, /*can_do_without=*/true);
    // Only a listing names the other chat templates. It is remembered once they are all here.
    if (!fetch_optional(kChatTemplateFile, /*can_do_without=*/true)) return;
    if (offline_ || failure_ || cache_.listing(commit_)) return;
    const std::optional<std::set<std::string>>& files = client_.listing(commit_);
    if (!files) return;
    for (const std::string& file : *files) {
      if (is_side_file(file)) fetch(file);
    }
    cache_.remember_listing(commit_, {files->begin(), files->end()});
  }

  void fetch_weights() {
    for (const char* entry : kWeightsEntries) {
      if (!fetch_optional(transformer_ / entry, has_any(kWeightsEntries))) continue;
      if (!is_weights_index(entry)) return;
      for (const std::string& shard : shards_of(folder() / transformer_ / entry)) {
        if (!fetch(transformer_ / shard)) return;
      }
      return;
    }
  }

  // Only a single safetensors file says at its start all that it holds.
  void fetch_shapes() {
    if (has_weights(folder())) return;
    try {
      const std::optional<RemoteFile> whole = ask(commit_, transformer_ / kWeightsFile);
      if (!whole) return fetch_weights();
      cache_.add(commit_, transformer_ / kWeightsHeaderFile, whole->etag + "-header",
                 [&](File& into) { client_.download_header(*whole, into); });
    } catch (const HubUnreachable&) {
      if (has_answered_) throw;
      return;  // The plan then rests on config.json.
    }
  }

  const std::string id_;
  const std::string revision_;
  const bool offline_;
  const DownloadProgress& progress_;
  HubCache cache_;
  HubClient client_;
  std::string commit_;
  fs::path transformer_;  // Within the snapshot.
  bool has_answered_ = false;
  std::exception_ptr failure_;
  std::string outage_;
};

// A copy of a cache's snapshot has links that lead nowhere, and must not pass for a model that
// lacks those files.
void refuse_broken_links(const std::string& model, const fs::path& folder) {
  std::vector<std::string> names = {kConfigFile, kGenerationFile, kChatTemplateFile};
  names.insert(names.end(), {kAdapterFile, kTrainedConfigFile, kAdapterJobFile});
  names.insert(names.end(), kAdapterWeightsEntries.begin(), kAdapterWeightsEntries.end());
  names.insert(names.end(), kTokenizerFiles.begin(), kTokenizerFiles.end());
  names.insert(names.end(), kWeightsEntries.begin(), kWeightsEntries.end());
  names.insert(names.end(), kSentenceFiles.begin(), kSentenceFiles.end());
  for (const std::string& name : names) {
    std::error_code absent;
    if (!fs::is_symlink(folder / name, absent) || fs::exists(folder / name, absent)) continue;
    bad_input("{} has for {} a link that leads nowhere. Copy the model again with `cp -rL`", model,
              name);
  }
}

}  // namespace

LocalModel locate_model(const std::string& model, const std::string& revision, ModelParts parts,
                        const DownloadProgress& progress, const RetryPause& pause) {
  std::error_code ignored;
  if (is_folder(model)) {
    if (!revision.empty()) bad_input("model_revision is for hub models, but {} is a folder", model);
    const fs::path folder = fs::absolute(model);
    refuse_broken_links(model, folder);
    const auto has = [&](const std::string& file) { return fs::exists(folder / file, ignored); };
    if (!has(kAdapterFile))
      return {.dir = folder, .files = needed_files(model, folder, parts, has)};
    if (has_weights(folder)) refuse_adapter_beside_weights(model);
    return {.dir = folder, .files = adapter_files(model, folder), .is_adapter = true};
  }
  if (!is_model_id(model)) {
    bad_input("the model {:?} is neither a folder nor a hub id such as google-bert/bert-base-cased",
              model);
  }
  if (!revision.empty() && !is_revision(revision)) {
    bad_input("model_revision {:?} is not a branch, a tag or a commit", revision);
  }

  const HubSettings settings = hub_settings_from_environment();
  const auto fetch = [&](RetryFrom retry_from) {
    const std::string wanted = revision.empty() ? "main" : revision;
    return ModelFetch(settings, model, wanted, progress, pause, retry_from).run(parts);
  };
  try {
    try {
      return fetch(RetryFrom::kFirstAnswer);
    } catch (const TransientFailure&) {
      return fetch(RetryFrom::kStart);  // The cache was not enough.
    }
  } catch (const HubUnreachable& error) {
    fail(ErrorKind::kSystem, "cannot get {}: the cache at {} lacks what is needed, and {}", model,
         settings.cache.string(), error.what());
  }
}

}  // namespace berth
