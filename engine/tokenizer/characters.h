#pragma once

// Characters as the `tokenizers` library sees them. Its tables come from other versions of
// Unicode than utf8proc's (8 for categories, 17 for case), and the differences are made good here.

#include <cstdint>
#include <string>
#include <string_view>

namespace berth {

enum class CharacterClass : uint8_t { kSpace, kPunctuation, kControl, kAccent, kOther };

// Removes the first character from non-empty UTF-8 text. A stray byte reads as U+FFFD.
char32_t take_character(std::string_view& text);

CharacterClass classify_character(char32_t character);

// The steps of a BertNormalizer, in the order in which they apply.
struct BertNormalizer {
  bool clean_text = true;            // Removes control characters.
  bool handle_chinese_chars = true;  // Makes each ideograph a word.
  bool strip_accents = true;         // Decomposes (NFD), then removes non-spacing marks.
  bool lowercase = true;             // A character at a time: there is no final sigma.

  std::string normalize(std::string_view text) const;
};

}  // namespace berth
