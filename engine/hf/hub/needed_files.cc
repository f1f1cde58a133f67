#include "engine/hf/hub/needed_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "common/error.h"
#include "engine/hf/folder.h"

namespace berth {
namespace {

// A file that shows why another is missing.
struct Sign {
  const char* file;
  const char* meaning;
};

constexpr Sign kPartialCheckpoint = {
    kTrainedWeightsFile,
    "it is a checkpoint without its job's frozen weights. Run that job again to finish it"};
constexpr Sign kInsteadOfConfig[] = {
    {"bert_config.json",
     "it is in the layout of BERT's first release, which transformers must first convert"}};
constexpr const char* kSentencePiece =
    "it has SentencePiece's, under a name that no tokenizer class here reads. Make a "
    "tokenizer.json of it with AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)";
constexpr Sign kInsteadOfTokenizer[] = {kPartialCheckpoint, {"spiece.model", kSentencePiece}};
constexpr const char* kExported = "it is an ONNX export. Use the model that it was exported from";
constexpr Sign kInsteadOfWeights[] = {
    kPartialCheckpoint,
    {"tf_model.h5",
     "it has only TensorFlow's. Load it in transformers 4 with from_tf=True, and save it by "
     "save_pretrained()"},
    {"flax_model.msgpack",
     "it has only Flax's. Load it in transformers 4 with from_flax=True, and save it by "
     "save_pretrained()"},
    {"model.onnx", kExported},
    {"onnx/model.onnx", kExported}};

bool is_lfs_pointer(const fs::path& file) {
  constexpr uintmax_t kLargestPointer = 1024;
  return fs::file_size(file) < kLargestPointer &&
         read_file(file).starts_with("version https://git-lfs");
}

// The folders of models or adapters in `folder`, or one level further down.
std::set<std::string> models_within(const fs::path& folder) {
  std::set<std::string> found;
  std::error_code unreadable;
  const auto is_model = [&](const fs::path& path) {
    return fs::exists(path / kConfigFile, unreadable) ||
           fs::exists(path / kAdapterFile, unreadable);
  };
  for (const auto& child : fs::directory_iterator(folder, unreadable)) {
    if (is_model(child.path())) {
      found.insert(child.path().filename());
      continue;
    }
    for (const auto& inner : fs::directory_iterator(child, unreadable)) {
      if (!is_model(inner.path())) continue;
      found.insert(child.path().filename() / inner.path().filename());
    }
  }
  found.erase(fs::path(kPoolingFile).parent_path());
  for (const std::string& module : dense_folders(folder)) found.erase(module);
  return found;
}

class FileList {
 public:
  FileList(const std::string& model, const fs::path& folder, const HasFile& has_instead)
      : model_(model),
        folder_(folder),
        transformer_(transformer_path(folder)),
        has_instead_(has_instead) {}

  std::vector<std::string> list(ModelParts parts) {
    take_config();
    if (parts >= ModelParts::kTokenizer) take_tokenizer();
    if (parts == ModelParts::kWeights || (parts == ModelParts::kShapes && has_weights(folder_))) {
      take_weights(parts);
    }
    for (const std::string& file : sentence_files(transformer_)) take(file);
    for (const std::string& file : dense_files(folder_)) {
      if (parts >= ModelParts::kShapes || !holds_tensors(file)) take(file);
    }
    if (parts == ModelParts::kWeights) {
      for (const std::string& file : side_files(folder_)) take(file);
    }
    return files_;
  }

  std::vector<std::string> list_adapter() {
    take(kAdapterFile);
    if (std::ranges::none_of(kAdapterWeightsEntries, [&](auto entry) { return take(entry); })) {
      bad_input("{} is a PEFT adapter with no weights: it needs one of {}", model_,
                fmt::join(kAdapterWeightsEntries, ", "));
    }
    for (const char* file : {kConfigFile, kTrainedConfigFile, kAdapterJobFile}) take(file);
    for (const char* file : kTokenizerFiles) take(file);
    for (const char* file : kSentenceFiles) take(file);
    for (const std::string& file : dense_files(folder_)) take(file);
    for (const std::string& file : side_files(folder_)) take(file);
    return files_;
  }

 private:
  // Returns whether the folder has it.
  bool take(const std::string& name) {
    const fs::path file = folder_ / name;
    if (!is_file(file)) return false;
    if (is_lfs_pointer(file)) {
      bad_input("{} has only a Git LFS pointer for {}. Run `git lfs pull` in its repository",
                model_, name);
    }
    if (std::ranges::count(files_, name) == 0) files_.push_back(name);
    return true;
  }

  [[noreturn]] void refuse(std::string_view lack, std::span<const Sign> signs,
                           std::string_view otherwise) const {
    const auto sign =
        std::ranges::find_if(signs, [&](const Sign& each) { return has_instead_(each.file); });
    bad_input("{} {}: {}", model_, lack, sign == signs.end() ? otherwise : sign->meaning);
  }

  void take_config() {
    take(transformer_ / kTokenizerConfigFile);  // It has the length limit.
    if (take(transformer_ / kConfigFile)) return;
    std::string cause = fmt::format("it has no {}", kConfigFile);
    if (const std::set<std::string> inner = models_within(folder_); !inner.empty()) {
      cause += fmt::format(". Give one of the folders in it that do, such as {}",
                           (fs::path(model_) / *inner.rbegin()).string());
    }
    refuse("is not a model folder", kInsteadOfConfig, cause);
  }

  void take_tokenizer() {
    for (const char* file : kTokenizerFiles) take(transformer_ / file);
    const auto has = [&](const char* file) { return take(transformer_ / file); };
    if (std::ranges::any_of(kVocabularyFiles, has)) return;
    refuse("has no tokenizer", kInsteadOfTokenizer,
           "it needs tokenizer.json or vocab.txt, or vocab.json and merges.txt, or SentencePiece's "
           "spm.model or sentencepiece.bpe.model. Copy in the tokenizer's files of the model that "
           "it was trained from");
  }

  void take_weights(ModelParts parts) {
    const std::vector<std::string> weights = weight_files(folder_ / transformer_);
    for (const std::string& file : weights) {
      if (take(transformer_ / file)) continue;
      bad_input("{} lacks {}, which its {} lists", model_, file, weights.front());
    }
    if (!weights.empty()) return;
    if (parts == ModelParts::kShapes && take(transformer_ / kWeightsHeaderFile)) return;
    refuse("has no weights", kInsteadOfWeights,
           fmt::format("it needs one of {}", fmt::join(kWeightsEntries, ", ")));
  }

  const std::string& model_;
  const fs::path& folder_;
  const fs::path transformer_;
  const HasFile& has_instead_;
  std::vector<std::string> files_;
};

}  // namespace

std::vector<std::string> needed_files(const std::string& model, const fs::path& folder,
                                      ModelParts parts, const HasFile& has_instead) {
  return FileList(model, folder, has_instead).list(parts);
}

std::vector<std::string> adapter_files(const std::string& model, const fs::path& folder) {
  const HasFile has_nothing = [](const std::string& /*name*/) { return false; };
  return FileList(model, folder, has_nothing).list_adapter();
}

}  // namespace berth
