#pragma once

// The files by which sentence-transformers turns a transformer into a model of embeddings.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/files.h"

namespace berth {

// Texts that go before those to be embedded.
struct Prompts {
  std::map<std::string, std::string> by_name;
  std::string default_name;  // Empty if there is none.
  bool are_pooled = true;    // include_prompt: whether their tokens count in the embedding.

  // Empty if there is no such prompt.
  std::string text(const std::string& name) const;
};

// The defaults are what that library makes of a folder that has none of its files.
struct SentenceSettings {
  std::string pooling = "mean";  // Or "cls".
  bool normalize = false;
  // Of each text, in tokens. It may be above what the model takes.
  std::optional<int32_t> max_seq_length;
  bool do_lower_case = false;  // Before the tokenizer sees the text.
  Prompts prompts;
};

// Reads either dialect. `pooling`, unless empty, replaces the folder's. Throws kBadInput if the
// folder leaves the pooling open, or for a module or an option that berth does not implement, so it
// is for the embedding task alone.
SentenceSettings read_sentence_settings(const fs::path& folder, const std::string& pooling = "");

// Writes the older dialect, which every release reads, for embeddings of `width`. The similarity
// function is that of `source`.
void write_sentence_files(const fs::path& folder, const SentenceSettings& settings, int32_t width,
                          const fs::path& source);

// The tokenizer's model_max_length, at which transformers and that library cut a text.
std::optional<int32_t> tokenizer_length_limit(const fs::path& folder);

// What a CrossEncoder keeps beside config.json, from version 6.
struct CrossEncoderSettings {
  std::string activation;  // The class of a torch module, or empty.
  std::string default_prompt;
};

// Nothing unless the folder is one of those.
std::optional<CrossEncoderSettings> read_cross_encoder_settings(const fs::path& folder);

}  // namespace berth
