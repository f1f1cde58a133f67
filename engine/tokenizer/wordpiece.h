#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/tokenizer/characters.h"
#include "engine/tokenizer/tokenizer.h"

namespace berth {

struct WordPieceOptions {
  BertNormalizer normalizer;
  int32_t unknown_id = 0;
  std::string continuation_prefix = "##";
  size_t max_word_characters = 100;
  bool lacks_capitals = false;  // If so, a word that is unknown for having one is refused.
};

// BERT's tokenizer. Words end at space and punctuation, and each is covered from the left by the
// longest pieces in the vocabulary. A word that is too long or cannot be covered is one unknown.
class WordPiece : public SubwordModel {
 public:
  WordPiece(Vocabulary vocabulary, WordPieceOptions options);
  WordPiece(const WordPiece&) = delete;
  WordPiece& operator=(const WordPiece&) = delete;

  std::string normalize(std::string_view text) const override;
  void append_pieces(std::string_view normalized, bool as_word,
                     std::vector<int32_t>& ids) const override;

 private:
  // Its keys are views of those in vocabulary_.
  struct Pieces {
    std::unordered_map<std::string_view, int32_t> ids;
    size_t longest = 0;  // In bytes.
  };

  // Returns false, having appended some ids or none, if the word cannot be covered.
  bool cover(std::string_view word, std::vector<int32_t>& ids) const;

  Vocabulary vocabulary_;
  WordPieceOptions options_;
  Pieces openings_;
  Pieces continuations_;  // Without their prefix.
};

}  // namespace berth
