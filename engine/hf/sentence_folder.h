#pragma once

// The files by which sentence-transformers turns a transformer into a model of embeddings.

#include <cstdint>
#include <optional>
#include <string>

#include "common/files.h"

namespace berth {

// The defaults are what that library makes of a folder that has none of its files.
struct SentenceSettings {
  std::string pooling = "mean";  // Or "cls".
  bool normalize = false;
  // Of each text, in tokens. It may be above what the model takes.
  std::optional<int32_t> max_seq_length;
  bool do_lower_case = false;  // Before the tokenizer sees the text.
};

// Reads either dialect. Throws kBadInput for a module, a pooling, a default prompt or an option
// that berth does not implement, so it is for the embedding task alone.
SentenceSettings read_sentence_settings(const fs::path& folder);

// Writes the older dialect, which every release reads, for embeddings of `width`. The named prompts
// and the similarity function are those of `source`.
void write_sentence_files(const fs::path& folder, const SentenceSettings& settings, int32_t width,
                          const fs::path& source);

}  // namespace berth
