#pragma once

// Characters as the `tokenizers` library sees them. Its tables come from other versions of
// Unicode than utf8proc's (8 for categories, 17 for case and numbers), and the differences are made
// good here.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

enum class CharacterClass : uint8_t { kSpace, kPunctuation, kControl, kAccent, kOther };

struct CharacterRange {
  char32_t first;
  char32_t last;
};

bool in_ranges(char32_t character, std::span<const CharacterRange> sorted);

constexpr bool is_ascii(char byte) { return (byte & 0x80) == 0; }
constexpr bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

// As take_character, for text that starts with a byte beyond ASCII.
char32_t take_wide_character(std::string_view& text);

// Removes the first character from non-empty UTF-8 text. A stray byte reads as U+FFFD.
inline char32_t take_character(std::string_view& text) {
  const char first = text.front();
  if (!is_ascii(first)) return take_wide_character(text);
  text.remove_prefix(1);
  return first;
}

// Calls `visit(character, begin, end)` for each, with its place in bytes.
template <typename Visitor>
void for_each_character(std::string_view text, Visitor visit) {
  for (std::string_view rest = text; !rest.empty();) {
    const size_t begin = text.size() - rest.size();
    const char32_t character = take_character(rest);
    visit(character, begin, text.size() - rest.size());
  }
}

void append_character(char32_t character, std::string& text);
std::string to_utf8(char32_t character);
size_t count_characters(std::string_view text);
// Where in bytes each character starts, and then the size of the text.
std::vector<int32_t> character_starts(std::string_view text);
bool is_utf8(std::string_view text);
// With U+FFFD for each stray byte.
std::string repaired_utf8(std::string_view text);

CharacterClass classify_character(char32_t character);
inline bool is_white_space(char32_t character) {
  return classify_character(character) == CharacterClass::kSpace;
}
bool is_ideograph(char32_t character);
bool is_numeral(char32_t character);
// Of a character that has a single one.
char32_t lower_case(char32_t character);

// The bytes of white space at either end of valid UTF-8.
size_t leading_space_size(std::string_view text);
size_t trailing_space_size(std::string_view text);

}  // namespace berth
