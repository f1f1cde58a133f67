#include "engine/hf/hub/hub.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <iterator>
#include <optional>
#include <span>
#include <utility>

#include "common/error.h"
#include "engine/hf/folder.h"
#include "engine/hf/hub/cache.h"
#include "engine/hf/hub/client.h"
#include "engine/hf/hub/settings.h"

namespace berth {
namespace {

// A tokenizer needs one of these. Its other files only adjust it.
constexpr std::array kVocabularyFiles = {"tokenizer.json", "vocab.txt", "vocab.json"};

// The files that were asked for, of which `folder` must have those that no model can do without.
std::vector<std::string> needed_files(const std::string& model, const fs::path& folder,
                                      ModelParts parts, SentenceFiles sentence) {
  const auto has = [&](const std::string& file) {
    std::error_code ignored;
    return fs::is_regular_file(folder / file, ignored);
  };
  if (!has(kConfigFile)) bad_input("{} is not a model folder: it has no {}", model, kConfigFile);
  if (parts >= ModelParts::kTokenizer && std::ranges::none_of(kVocabularyFiles, has)) {
    bad_input(
        "{} has no tokenizer: it needs tokenizer.json or vocab.txt, or vocab.json and merges.txt",
        model);
  }
  std::vector<std::string> files = {kConfigFile};
  if (parts >= ModelParts::kWeights) {
    const std::vector<std::string> weights = weight_files(folder);
    if (weights.empty()) {
      bad_input("{} has no weights: it needs one of {}", model, fmt::join(kWeightsEntries, ", "));
    }
    for (const std::string& file : weights) {
      if (!has(file)) bad_input("{} lacks {}, which its {} lists", model, file, weights.front());
      files.push_back(file);
    }
  }
  if (parts >= ModelParts::kTokenizer) {
    std::ranges::copy_if(kTokenizerFiles, std::back_inserter(files), has);
  }
  if (sentence == SentenceFiles::kTake && has(kModulesFile)) {
    std::ranges::copy_if(kSentenceFiles, std::back_inserter(files), has);
  }
  return files;
}

// Brings one revision of a hub model into the cache.
class ModelFetch {
 public:
  ModelFetch(const HubSettings& settings, const std::string& id, std::string revision,
             const DownloadProgress& progress)
      : id_(id),
        revision_(std::move(revision)),
        progress_(progress),
        cache_(settings.cache, id),
        client_(settings, id) {}

  LocalModel run(ModelParts parts, SentenceFiles sentence) {
    pin();
    if (!fetch(kConfigFile)) refuse_missing_config();
    const fs::path folder = cache_.snapshot(commit_);
    if (sentence == SentenceFiles::kTake) fetch_sentence_files();
    if (parts >= ModelParts::kTokenizer) {
      fetch_tokenizer();
      needed_files(id_, folder, ModelParts::kTokenizer, sentence);  // Before a long download.
    }
    if (parts >= ModelParts::kWeights) fetch_weights();
    std::vector<std::string> files = needed_files(id_, folder, parts, sentence);
    // Last, so that a failed update leaves the older snapshot in use.
    cache_.remember_commit(revision_, commit_);
    const bool unknown = sentence == SentenceFiles::kTake && failure_ &&
                         !cache_.has(commit_, kModulesFile) &&
                         !cache_.is_known_absent(commit_, kModulesFile);
    return {.dir = folder,
            .files = std::move(files),
            .commit = commit_,
            .sentence_files_unknown = unknown};
  }

 private:
  [[noreturn]] void refuse_missing_config() const {
    bad_input("{} is not a folder here, nor a model on the hub with a {} at revision {}", id_,
              kConfigFile, revision_);
  }

  // Once the hub has failed, it is not waited for again.
  std::optional<RemoteFile> ask(const std::string& revision, const std::string& file) {
    if (failure_) std::rethrow_exception(failure_);
    try {
      return client_.describe(revision, file);
    } catch (const Error&) {
      failure_ = std::current_exception();
      throw;
    }
  }

  void pin() {
    if (is_commit(revision_)) {
      commit_ = revision_;
      return;
    }
    std::optional<RemoteFile> config;
    try {
      config = ask(revision_, kConfigFile);
    } catch (const Error&) {
      commit_ = cache_.commit_of(revision_);
      if (commit_.empty()) throw;
      return;
    }
    if (!config) refuse_missing_config();
    commit_ = config->commit;
    if (!cache_.has(commit_, kConfigFile)) download(*config);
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

  // The same, for a file that many models lack. Other programs leave no mark of which are absent,
  // so without the hub a snapshot that `can_do_without` the file is taken as it is.
  bool fetch_optional(const std::string& file, bool can_do_without) {
    if (cache_.is_known_absent(commit_, file)) return false;
    try {
      if (fetch(file)) return true;
      cache_.remember_absent(commit_, file);
    } catch (const Error&) {
      if (!failure_ || !can_do_without) throw;
    }
    return false;
  }

  bool has_any(std::span<const char* const> files) const {
    return std::ranges::any_of(files, [&](const char* file) { return cache_.has(commit_, file); });
  }

  // The vocabulary comes last, so that a snapshot that has one also has the files that adjust it.
  void fetch_tokenizer() {
    std::array files = kTokenizerFiles;
    std::stable_partition(files.begin(), files.end(), [](std::string_view file) {
      return std::ranges::count(kVocabularyFiles, file) == 0;
    });
    for (const char* file : files) fetch_optional(file, has_any(kVocabularyFiles));
  }

  void fetch_weights() {
    for (const char* entry : kWeightsEntries) {
      if (!fetch_optional(entry, has_any(kWeightsEntries))) continue;
      if (!is_weights_index(entry)) return;
      for (const std::string& shard : shards_of(cache_.snapshot(commit_) / entry)) {
        if (!fetch(shard)) return;
      }
      return;
    }
  }

  void fetch_sentence_files() {
    if (!fetch_optional(kModulesFile, /*can_do_without=*/true)) return;
    for (const char* file : kSentenceFiles) fetch_optional(file, /*can_do_without=*/false);
  }

  const std::string id_;
  const std::string revision_;
  const DownloadProgress& progress_;
  ModelCache cache_;
  HubClient client_;
  std::string commit_;
  std::exception_ptr failure_;
};

}  // namespace

LocalModel locate_model(const std::string& model, const std::string& revision, ModelParts parts,
                        SentenceFiles sentence, const DownloadProgress& progress) {
  std::error_code ignored;
  if (fs::is_directory(model, ignored)) {
    if (!revision.empty()) bad_input("model_revision is for hub models, but {} is a folder", model);
    const fs::path folder = fs::absolute(model);
    return {.dir = folder, .files = needed_files(model, folder, parts, sentence)};
  }
  if (!is_model_id(model)) {
    bad_input("the model {:?} is neither a folder nor a hub id such as google-bert/bert-base-cased",
              model);
  }
  if (!revision.empty() && !is_revision(revision)) {
    bad_input("model_revision {:?} is not a branch, a tag or a commit", revision);
  }

  const HubSettings settings = hub_settings_from_environment();
  try {
    return ModelFetch(settings, model, revision.empty() ? "main" : revision, progress)
        .run(parts, sentence);
  } catch (const HubUnreachable& error) {
    fail(ErrorKind::kSystem, "cannot get {}: the cache at {} lacks what is needed, and {}", model,
         settings.cache.string(), error.what());
  }
}

}  // namespace berth
