#include "hub/hub.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "common/error.h"
#include "engine/model/folder.h"
#include "hub/cache.h"
#include "hub/client.h"
#include "hub/settings.h"

namespace berth {
namespace {

// A tokenizer needs one of these. Its other files only adjust it.
constexpr std::array kVocabularyFiles = {"tokenizer.json", "vocab.txt"};

constexpr std::pair<const char*, const char*> kOtherWeights[] = {
    {"model.safetensors.index.json", "shards"},
    {"pytorch_model.bin", "PyTorch's pickle format"},
    {"pytorch_model.bin.index.json", "shards"}};

using HasFile = std::function<bool(const std::string& file)>;

void require_vocabulary(const std::string& model, const HasFile& has) {
  if (std::ranges::none_of(kVocabularyFiles, has)) {
    bad_input("{} has no tokenizer: it needs tokenizer.json or vocab.txt", model);
  }
}

[[noreturn]] void refuse_missing_weights(const std::string& model, const HasFile& has) {
  for (const auto& [file, form] : kOtherWeights) {
    if (!has(file)) continue;
    bad_input(
        "{} has {} but no {}. Weights in {} are not supported in this version; load the model in "
        "transformers and write it to a folder with save_pretrained",
        model, file, kWeightsFile, form);
  }
  bad_input("{} has no {}", model, kWeightsFile);
}

LocalModel check_folder(const std::string& model, ModelParts parts) {
  const fs::path folder = fs::absolute(model);
  const HasFile has = [&](const std::string& file) {
    std::error_code ignored;
    return fs::is_regular_file(folder / file, ignored);
  };
  if (!has(kConfigFile)) bad_input("{} is not a model folder: it has no {}", model, kConfigFile);
  if (parts >= ModelParts::kTokenizer) require_vocabulary(model, has);
  if (parts >= ModelParts::kWeights && !has(kWeightsFile)) refuse_missing_weights(model, has);
  return {.dir = folder};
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

  LocalModel run(ModelParts parts) {
    pin();
    if (!fetch(kConfigFile)) refuse_missing_config();
    if (parts >= ModelParts::kTokenizer) fetch_tokenizer();
    if (parts >= ModelParts::kWeights && !fetch(kWeightsFile)) {
      refuse_missing_weights(id_, [&](const std::string& file) {
        return cache_.has(commit_, file) || ask(commit_, file).has_value();
      });
    }
    // Last, so that a failed update leaves the older snapshot in use.
    cache_.remember_commit(revision_, commit_);
    return {.dir = cache_.snapshot(commit_), .commit = commit_};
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

  // The vocabulary comes last, so that a snapshot that has one also has the files that adjust it.
  // Other programs leave no mark of which are absent, and without the hub their snapshots must do.
  void fetch_tokenizer() {
    std::array files = kTokenizerFiles;
    std::stable_partition(files.begin(), files.end(), [](std::string_view file) {
      return std::ranges::count(kVocabularyFiles, file) == 0;
    });
    const HasFile has = [&](const std::string& file) { return cache_.has(commit_, file); };
    for (const char* file : files) {
      try {
        if (!cache_.is_known_absent(commit_, file) && !fetch(file)) {
          cache_.remember_absent(commit_, file);
        }
      } catch (const Error&) {
        if (!failure_ || std::ranges::none_of(kVocabularyFiles, has)) throw;
      }
    }
    require_vocabulary(id_, has);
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
                        const DownloadProgress& progress) {
  std::error_code ignored;
  if (fs::is_directory(model, ignored)) {
    if (!revision.empty()) bad_input("model_revision is for hub models, but {} is a folder", model);
    return check_folder(model, parts);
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
    return ModelFetch(settings, model, revision.empty() ? "main" : revision, progress).run(parts);
  } catch (const HubUnreachable& error) {
    fail(ErrorKind::kSystem, "cannot get {}: the cache at {} lacks what is needed, and {}", model,
         settings.cache.string(), error.what());
  }
}

}  // namespace berth
