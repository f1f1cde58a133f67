#include "engine/tokenizer/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace berth {
namespace {

// Whatever is a mark, a format character or punctuation here was none of them in Unicode 8.
constexpr CharacterRange kClassifiedSinceUnicode8[] = {
    {0x061D, 0x061D},   {0x07FD, 0x07FD},   {0x0890, 0x08E2},   {0x09FD, 0x09FE},
    {0x0A76, 0x0A76},   {0x0AFA, 0x0AFF},   {0x0B55, 0x0B55},   {0x0C04, 0x0C3C},
    {0x0C77, 0x0C77},   {0x0C84, 0x0C84},   {0x0D00, 0x0D00},   {0x0D3B, 0x0D3C},
    {0x0D81, 0x0D81},   {0x0EBA, 0x0EBA},   {0x0ECE, 0x0ECE},   {0x180F, 0x1886},
    {0x1ABF, 0x1ACE},   {0x1B7D, 0x1B7E},   {0x1DF6, 0x1DFB},   {0x2E43, 0x2E5D},
    {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},   {0xA8FF, 0xA8FF},   {0xA9BD, 0xA9BD},
    {0x10D24, 0x10F89}, {0x11070, 0x11074}, {0x110C2, 0x110CD}, {0x111CF, 0x111CF},
    {0x1123E, 0x11241}, {0x1133B, 0x1133B}, {0x11438, 0x1145E}, {0x11660, 0x1166C},
    {0x116B9, 0x116B9}, {0x1182F, 0x11FFF}, {0x12FF1, 0x13455}, {0x16E97, 0x16F4F},
    {0x16FE2, 0x16FE4}, {0x1CF00, 0x1CF46}, {0x1E000, 0x1E4EF}, {0x1E944, 0x1E95F}};

// The gap from 0x2B820 to 0x2B91F is the library's.
constexpr CharacterRange kIdeographs[] = {
    {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
    {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};

constexpr CharacterRange kNumeralsSinceUnicode15[] = {
    {0x10D40, 0x10D49}, {0x116D0, 0x116E3}, {0x11BF0, 0x11BF9},
    {0x11DE0, 0x11DE9}, {0x16130, 0x16139}, {0x16D70, 0x16D79},
    {0x16FF4, 0x16FF6}, {0x1CCF0, 0x1CCF9}, {0x1E5F1, 0x1E5FA}};

// BERT counts every ASCII symbol as punctuation.
constexpr auto kAsciiClasses = [] {
  std::array<CharacterClass, 0x80> classes{};
  for (int c = 0; c < 0x80; ++c) {
    const bool letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
    classes[c] = c == ' ' || (c >= '\t' && c <= '\r') ? CharacterClass::kSpace
                 : c < ' ' || c == 0x7F               ? CharacterClass::kControl
                 : letter || (c >= '0' && c <= '9')   ? CharacterClass::kOther
                                                      : CharacterClass::kPunctuation;
  }
  return classes;
}();

CharacterClass look_up_class(char32_t character) {
  if (character == 0x85) return CharacterClass::kSpace;
  // These three have changed category since Unicode 8.
  if (character == 0x166D || character == 0x111C9) return CharacterClass::kPunctuation;
  if (character == 0x1734) return CharacterClass::kAccent;
  if (in_ranges(character, kClassifiedSinceUnicode8)) return CharacterClass::kOther;

  const utf8proc_category_t category = utf8proc_category(character);
  const auto within = [category](utf8proc_category_t first, utf8proc_category_t last) {
    return category >= first && category <= last;
  };
  if (category == UTF8PROC_CATEGORY_MN) return CharacterClass::kAccent;
  if (within(UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO)) return CharacterClass::kPunctuation;
  if (within(UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP)) return CharacterClass::kSpace;
  if (within(UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO)) return CharacterClass::kControl;
  return CharacterClass::kOther;
}

}  // namespace

bool in_ranges(char32_t character, std::span<const CharacterRange> sorted) {
  if (character < sorted.front().first) return false;
  const auto range = std::ranges::lower_bound(sorted, character, {}, &CharacterRange::last);
  return range != sorted.end() && range->first <= character;
}

char32_t take_wide_character(std::string_view& text) {
  utf8proc_int32_t character = 0;
  const utf8proc_ssize_t bytes = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &character);
  text.remove_prefix(std::max<utf8proc_ssize_t>(bytes, 1));
  return bytes < 0 ? kReplacementCharacter : character;
}

void append_character(char32_t character, std::string& text) {
  utf8proc_uint8_t bytes[4];
  text.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(character, bytes));
}

std::string to_utf8(char32_t character) {
  std::string text;
  append_character(character, text);
  return text;
}

std::vector<int32_t> character_starts(std::string_view text) {
  std::vector<int32_t> starts;
  for (int32_t at = 0; at < std::ssize(text); ++at) {
    if (!continues_character(text[at])) starts.push_back(at);
  }
  starts.push_back(static_cast<int32_t>(text.size()));
  return starts;
}

size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues_character);
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t before = text.size();
    if (take_character(text) == kReplacementCharacter && text.size() + 1 == before) return false;
  }
  return true;
}

std::string repaired_utf8(std::string_view text) {
  std::string repaired;
  while (!text.empty()) append_character(take_character(text), repaired);
  return repaired;
}

CharacterClass classify_character(char32_t character) {
  if (character < 0x80) return kAsciiClasses[character];
  // A text meets several steps, and has few distinct characters. Each entry is a class plus 1.
  static std::array<std::atomic<uint8_t>, 0x10000> known;
  if (character >= known.size()) return look_up_class(character);
  uint8_t entry = known[character].load(std::memory_order_relaxed);
  if (entry == 0) {
    entry = static_cast<uint8_t>(look_up_class(character)) + 1;
    known[character].store(entry, std::memory_order_relaxed);
  }
  return static_cast<CharacterClass>(entry - 1);
}

bool is_ideograph(char32_t character) { return in_ranges(character, kIdeographs); }

bool is_numeral(char32_t character) {
  if (character < 0x80) return character >= '0' && character <= '9';
  const utf8proc_category_t category = utf8proc_category(character);
  return (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO) ||
         in_ranges(character, kNumeralsSinceUnicode15);
}

char32_t lower_case(char32_t character) {
  static constexpr std::pair<char32_t, char32_t> kSinceUnicode15[] = {
      {0x1C89, 0x1C8A}, {0xA7CB, 0x0264}, {0xA7CC, 0xA7CD}, {0xA7CE, 0xA7CF},
      {0xA7D2, 0xA7D3}, {0xA7D4, 0xA7D5}, {0xA7DA, 0xA7DB}, {0xA7DC, 0x019B}};
  for (const auto& [capital, small] : kSinceUnicode15) {
    if (character == capital) return small;
    if (character < capital) break;
  }
  if (character >= 0x10D50 && character <= 0x10D65) return character + 0x20;  // Garay.
  if (character >= 0x16EA0 && character <= 0x16EB8) return character + 0x1B;  // Beria Erfe.
  return utf8proc_tolower(character);
}

size_t leading_space_size(std::string_view text) {
  std::string_view kept = text;
  for (std::string_view rest = text; !rest.empty() && is_white_space(take_character(rest));) {
    kept = rest;
  }
  return text.size() - kept.size();
}

size_t trailing_space_size(std::string_view text) {
  size_t kept = text.size();
  while (kept > 0) {
    size_t last = kept - 1;
    while (last > 0 && continues_character(text[last])) --last;
    std::string_view rest = text.substr(last);
    if (!is_white_space(take_character(rest))) break;
    kept = last;
  }
  return text.size() - kept;
}

}  // namespace berth
