#ifndef BERTH_ENGINE_MODEL_FOLDER_H_
#define BERTH_ENGINE_MODEL_FOLDER_H_

// The files of a Hugging Face model folder that berth reads. It ignores all others.

#include <array>

namespace berth {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kWeightsFile = "model.safetensors";

// A folder has some of these. They are copied unchanged into the output.
inline constexpr std::array kTokenizerFiles = {"tokenizer.json", "tokenizer_config.json",
                                               "vocab.txt", "special_tokens_map.json",
                                               "added_tokens.json"};

}  // namespace berth

#endif  // BERTH_ENGINE_MODEL_FOLDER_H_
