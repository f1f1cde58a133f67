#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "engine/tokenizer/byte_level_bpe.h"
#include "engine/tokenizer/files.h"
#include "engine/tokenizer/tokenizer.h"
#include "engine/tokenizer/wordpiece.h"

namespace berth {

// What a tokenizer's files come to, once their defaults and overrides are applied.
struct TokenizerParts {
  Vocabulary vocabulary;
  std::string unknown_token;          // The subword model's. BPE may have none.
  WordPieceOptions wordpiece;         // Unless it is byte-level.
  ByteLevelOptions byte_level;        // If it is.
  std::vector<BytePairMerge> merges;  // If it is.
  std::vector<AddedToken> added;      // As written, not normalised.
  nlohmann::json post_processor;      // As tokenizer.json would have it.
  RowFrame frame;
  TokenRoles roles;
  // Whether transformers 5, which builds a named class's steps anew, would arrive at these.
  bool follows_class = false;
};

// `do_lower_case` replaces what the files say. Throws as TokenizerFiles does.
TokenizerParts read_tokenizer_parts(const TokenizerFiles& files, std::optional<bool> do_lower_case);

}  // namespace berth
