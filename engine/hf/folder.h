#pragma once

// The files of a Hugging Face model folder that berth reads. It ignores all others.

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace berth {

// A finished job's settings, which `berth predict` and `berth evaluate` follow.
inline constexpr const char* kReportName = "report.json";
// The same, in a checkpoint that was fetched as a model.
inline constexpr const char* kUnfinishedJobFile = "unfinished_job.json";
inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kWeightsFile = "model.safetensors";

// Each holds all the weights, or is an index of the shards that do. The first that a folder has is
// the one that is read.
inline constexpr std::array kWeightsEntries = {kWeightsFile, "model.safetensors.index.json",
                                               "pytorch_model.bin", "pytorch_model.bin.index.json"};
inline constexpr int kMostShards = 200;
// berth's own: kWeightsFile up to where its values begin, which is all that planning needs.
inline constexpr const char* kWeightsHeaderFile = "model.safetensors.header";

// A folder has some of these. The output has the same, and always the first two but for ESM, whose
// class has no tokenizer.json.
inline constexpr const char* kStoredTokenizerFile = "tokenizer.json";
inline constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";
// SentencePiece's models, which are read only if there is no tokenizer.json.
inline constexpr const char* kFairseqPiecesFile = "sentencepiece.bpe.model";
inline constexpr const char* kDebertaPiecesFile = "spm.model";
inline constexpr std::array kTokenizerFiles = {
    kStoredTokenizerFile, kTokenizerConfigFile, "vocab.txt",
    "vocab.json",         "merges.txt",         "special_tokens_map.json",
    "added_tokens.json",  kFairseqPiecesFile,   kDebertaPiecesFile};

// Side files: berth never reads them, but passes them on to the result.
inline constexpr const char* kGenerationFile = "generation_config.json";
inline constexpr const char* kChatTemplateFile = "chat_template.jinja";
inline constexpr const char* kChatTemplatesFolder = "additional_chat_templates";

// What sentence-transformers adds.
inline constexpr const char* kModulesFile = "modules.json";
inline constexpr const char* kEncoderSettingsFile = "sentence_bert_config.json";
inline constexpr const char* kPromptsFile = "config_sentence_transformers.json";
inline constexpr const char* kPoolingFile = "1_Pooling/config.json";
inline constexpr std::array kSentenceFiles = {kModulesFile, kEncoderSettingsFile, kPromptsFile,
                                              kPoolingFile};
// Each of its Dense modules has a folder, with a kConfigFile and one of these.
inline constexpr std::array kDenseWeightsEntries = {kWeightsFile, "pytorch_model.bin"};
inline constexpr size_t kMostDenseModules = 4;

// A PEFT adapter's. The engine is given them beside the files of the adapter's base.
inline constexpr const char* kAdapterFile = "adapter_config.json";
inline constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";
inline constexpr std::array kAdapterWeightsEntries = {kAdapterWeightsFile, "adapter_model.bin"};
// What berth adds to one: the trained model's kConfigFile, under which name transformers would take
// the folder for a whole model; and the job's settings, with the digests of the base's weights.
inline constexpr const char* kTrainedConfigFile = "trained_config.json";
inline constexpr const char* kAdapterJobFile = "adapter_job.json";
// A LoRA job's result has its adapter in this subfolder.
inline constexpr const char* kAdapterFolder = "adapter";
// A LoRA job's fetched checkpoint is an adapter that has its base in this one.
inline constexpr const char* kBaseFolder = "base";
// In place of kWeightsFile, in the checkpoint of a job that freezes weights and has no adapters.
inline constexpr const char* kTrainedWeightsFile = "trained.safetensors";

inline bool is_weights_index(std::string_view name) { return name.ends_with(".index.json"); }
// Whether a file that weight_files() names holds tensors, and so is large.
inline bool holds_tensors(std::string_view name) {
  return name.ends_with(".safetensors") || name.ends_with(".bin");
}

// Whichever of kReportName, kUnfinishedJobFile and kAdapterJobFile the folder has, or else the
// first.
const char* job_settings_file(const fs::path& folder);

bool is_side_file(const std::string& name);
// Those that the folder has.
std::vector<std::string> side_files(const fs::path& folder);

// The subfolder in which modules.json puts the transformer, as older models have 0_Transformer.
// Empty if it names none.
std::string listed_transformer_path(const fs::path& folder);
// The same, if a configuration is there. The weights, the tokenizer and kEncoderSettingsFile are
// beside that.
std::string transformer_path(const fs::path& folder);
inline fs::path transformer_folder(const fs::path& folder) {
  return folder / transformer_path(folder);
}
// kSentenceFiles, each where a model with that transformer_path() has it.
std::vector<std::string> sentence_files(const fs::path& transformer);

// The folders of the Dense modules that modules.json lists, in order, and no more than the limit.
std::vector<std::string> dense_folders(const fs::path& folder);
// That of a result's module of that number, from 0. Its tensors go by this name and a dot before
// their own, wherever they were found.
std::string usual_dense_folder(size_t index);
// Empty if the module has none.
std::string dense_weights_file(const fs::path& folder, const fs::path& module);
// Each module's kConfigFile, and its weights if it has any.
std::vector<std::string> dense_files(const fs::path& folder);

// The shards that an index lists, sorted. Throws kBadInput unless all are plain names.
std::vector<std::string> shards_of(const fs::path& index);

// The folder's entry to its weights, then any shards that it lists. Empty if it has no entry.
std::vector<std::string> weight_files(const fs::path& folder);

// Whether the model's tensors can be listed: its weight files are all there, or their header is.
bool has_weights(const fs::path& folder);

}  // namespace berth
