#include "engine/tokenizer/wordpiece.h"

#include <algorithm>
#include <utility>

#include "engine/tokenizer/casing.h"

namespace berth {

WordPiece::WordPiece(Vocabulary vocabulary, WordPieceOptions options)
    : vocabulary_(std::move(vocabulary)), options_(std::move(options)) {
  const auto add = [](Pieces& pieces, std::string_view text, int32_t id) {
    pieces.ids.emplace(text, id);
    pieces.longest = std::max(pieces.longest, text.size());
  };
  openings_.ids.reserve(vocabulary_.size());
  for (const auto& [text, id] : vocabulary_) {
    add(openings_, text, id);
    if (text.starts_with(options_.continuation_prefix)) {
      add(continuations_, std::string_view(text).substr(options_.continuation_prefix.size()), id);
    }
  }
}

std::string WordPiece::normalize(std::string_view text) const {
  return options_.normalizer.normalize(text);
}

// Pieces are valid UTF-8, so a length that splits a character matches none.
bool WordPiece::cover(std::string_view word, std::vector<int32_t>& ids) const {
  for (const Pieces* pieces = &openings_; !word.empty(); pieces = &continuations_) {
    size_t length = std::min(word.size(), pieces->longest);
    for (; length > 0; --length) {
      const auto piece = pieces->ids.find(word.substr(0, length));
      if (piece == pieces->ids.end()) continue;
      ids.push_back(piece->second);
      break;
    }
    if (length == 0) return false;
    word.remove_prefix(length);
  }
  return true;
}

void WordPiece::append_pieces(std::string_view normalized, bool /*as_word*/,
                              std::vector<int32_t>& ids) const {
  const auto append_word = [&](std::string_view word, size_t characters) {
    const size_t before = ids.size();
    if (characters <= options_.max_word_characters && cover(word, ids)) return;
    if (options_.lacks_capitals) refuse_capitals(word);
    ids.resize(before);
    ids.push_back(options_.unknown_id);
  };
  const char* word = normalized.data();
  size_t characters = 0;
  while (!normalized.empty()) {
    const char* at = normalized.data();
    const CharacterClass kind = classify_character(take_character(normalized));
    if (kind != CharacterClass::kSpace && kind != CharacterClass::kPunctuation) {
      ++characters;
      continue;
    }
    append_word({word, at}, std::exchange(characters, 0));
    word = normalized.data();
    if (kind == CharacterClass::kPunctuation) append_word({at, word}, 1);
  }
  append_word({word, normalized.data() + normalized.size()}, characters);
}

}  // namespace berth
