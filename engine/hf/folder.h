#pragma once

// The files of a Hugging Face model folder that berth reads. It ignores all others.

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace berth {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kWeightsFile = "model.safetensors";

// Each holds all the weights, or is an index of the shards that do. The first that a folder has is
// the one that is read.
inline constexpr std::array kWeightsEntries = {kWeightsFile, "model.safetensors.index.json",
                                               "pytorch_model.bin", "pytorch_model.bin.index.json"};
inline constexpr int kMostShards = 200;

// A folder has some of these, and the output has the same and always the first two.
inline constexpr const char* kStoredTokenizerFile = "tokenizer.json";
inline constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";
inline constexpr std::array kTokenizerFiles = {
    kStoredTokenizerFile, kTokenizerConfigFile,      "vocab.txt",        "vocab.json",
    "merges.txt",         "special_tokens_map.json", "added_tokens.json"};

// What sentence-transformers adds. The others count only beside the first.
inline constexpr const char* kModulesFile = "modules.json";
inline constexpr const char* kEncoderSettingsFile = "sentence_bert_config.json";
inline constexpr const char* kPromptsFile = "config_sentence_transformers.json";
inline constexpr const char* kPoolingFile = "1_Pooling/config.json";
inline constexpr std::array kSentenceFiles = {kModulesFile, kEncoderSettingsFile, kPromptsFile,
                                              kPoolingFile};

inline bool is_weights_index(std::string_view name) { return name.ends_with(".index.json"); }
// Whether a file that weight_files() names holds tensors, and so is large.
inline bool holds_tensors(std::string_view name) {
  return name.ends_with(".safetensors") || name.ends_with(".bin");
}

// The shards that an index lists, sorted. Throws kBadInput unless all are plain names.
std::vector<std::string> shards_of(const fs::path& index);

// The folder's entry to its weights, then any shards that it lists. Empty if it has no entry.
std::vector<std::string> weight_files(const fs::path& folder);

// Whether there are weight files, and all are there.
bool has_weights(const fs::path& folder);

}  // namespace berth
