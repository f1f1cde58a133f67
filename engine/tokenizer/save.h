#pragma once

#include <cstdint>
#include <optional>

#include "common/files.h"

namespace berth {

// What a fine-tuned model needs of its tokenizer, which the pretrained one may not be set up for.
struct TokenizerUse {
  bool split_words = false;     // As Tokenizer::encode_words reads them.
  bool padded_batches = false;  // On the right, with the end of text if there is no pad token.
  bool token_types = true;      // Whether the model tells a pair's texts apart by them.
  std::optional<int32_t> max_length;
  std::optional<bool> do_lower_case;
};

// Copies the tokenizer's files, and makes tokenizer_config.json and tokenizer.json say outright how
// berth read them and what `use` calls for, so that transformers 4.57 and 5 both give berth's ids.
// Returns the id that pads batches, if they were asked for and a token can.
std::optional<int32_t> save_tokenizer(const fs::path& model_dir, const fs::path& to,
                                      const TokenizerUse& use);

}  // namespace berth
