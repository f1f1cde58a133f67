#include "engine/tokenizer/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

namespace berth {
namespace {

struct CharacterRange {
  char32_t first;
  char32_t last;
};

bool in_ranges(char32_t character, std::span<const CharacterRange> sorted) {
  const auto range = std::ranges::lower_bound(sorted, character, {}, &CharacterRange::last);
  return range != sorted.end() && range->first <= character;
}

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

constexpr char32_t kReplacementCharacter = 0xFFFD;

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

// Three characters are both space and control, and cleaning takes them for control.
bool is_cleaned_away(char32_t character, CharacterClass kind) {
  return kind == CharacterClass::kControl || character == '\v' || character == '\f' ||
         character == 0x85 || character == kReplacementCharacter;
}

void append_character(char32_t character, std::string& text) {
  utf8proc_uint8_t bytes[4];
  text.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(character, bytes));
}

void append_lower_case(char32_t character, std::string& text) {
  static constexpr std::pair<char32_t, char32_t> kSinceUnicode15[] = {
      {0x1C89, 0x1C8A}, {0xA7CB, 0x0264}, {0xA7CC, 0xA7CD}, {0xA7CE, 0xA7CF},
      {0xA7D2, 0xA7D3}, {0xA7D4, 0xA7D5}, {0xA7DA, 0xA7DB}, {0xA7DC, 0x019B}};
  if (character == 0x0130) {  // The one capital that becomes two characters: I with a dot.
    text += "i\u0307";
    return;
  }
  char32_t lower = utf8proc_tolower(character);
  for (const auto& [capital, small] : kSinceUnicode15) {
    if (character == capital) lower = small;
  }
  if (character >= 0x10D50 && character <= 0x10D65) lower = character + 0x20;  // Garay.
  if (character >= 0x16EA0 && character <= 0x16EB8) lower = character + 0x1B;  // Beria Erfe.
  append_character(lower, text);
}

int combining_class(char32_t character) {
  return utf8proc_get_property(character)->combining_class;
}

// Applies the last two steps of normalising to a stream of characters.
class AccentAndCaseFolder {
 public:
  AccentAndCaseFolder(const BertNormalizer& steps, std::string& out) : steps_(steps), out_(out) {}

  void push_ascii(char character) {
    if (!marks_.empty()) flush();
    const bool lower = steps_.lowercase && character >= 'A' && character <= 'Z';
    out_ += static_cast<char>(lower ? character | 0x20 : character);
  }

  void push(char32_t character) {
    if (character < 0x80) {
      push_ascii(static_cast<char>(character));
    } else if (!steps_.strip_accents || in_ranges(character, kClassifiedSinceUnicode8)) {
      flush();
      emit(character);
    } else {
      push_decomposed(character);
    }
  }

  // NFD sorts each run of combining marks, and a few of those outlive the stripping.
  void flush() {
    std::ranges::stable_sort(marks_, {}, combining_class);
    for (const char32_t mark : marks_) emit(mark);
    marks_.clear();
  }

 private:
  void push_decomposed(char32_t character) {
    std::array<utf8proc_int32_t, 4> parts{};  // No canonical decomposition is longer.
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(character, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    for (const char32_t part : std::span(parts).first(count)) {
      const bool combines = combining_class(part) != 0;
      if (!combines) flush();
      if (classify_character(part) == CharacterClass::kAccent) continue;
      if (combines) {
        marks_ += part;
      } else {
        emit(part);
      }
    }
  }

  void emit(char32_t character) {
    (steps_.lowercase ? append_lower_case : append_character)(character, out_);
  }

  const BertNormalizer& steps_;
  std::string& out_;
  std::u32string marks_;
};

}  // namespace

char32_t take_character(std::string_view& text) {
  utf8proc_int32_t character = static_cast<unsigned char>(text.front());
  utf8proc_ssize_t bytes = 1;
  if (character >= 0x80) {
    bytes = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                             std::ssize(text), &character);
  }
  text.remove_prefix(std::max<utf8proc_ssize_t>(bytes, 1));
  return bytes < 0 ? kReplacementCharacter : character;
}

CharacterClass classify_character(char32_t character) {
  if (character < 0x80) return kAsciiClasses[character];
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

std::string BertNormalizer::normalize(std::string_view text) const {
  std::string normalized;
  normalized.reserve(text.size());
  AccentAndCaseFolder folder(*this, normalized);
  while (!text.empty()) {
    if (text.front() >= ' ' && text.front() <= '~') {  // No step but lower-casing touches these.
      folder.push_ascii(text.front());
      text.remove_prefix(1);
      continue;
    }
    char32_t character = take_character(text);
    if (clean_text) {
      const CharacterClass kind = classify_character(character);
      if (is_cleaned_away(character, kind)) continue;
      if (kind == CharacterClass::kSpace) character = ' ';
    }
    const bool stands_alone = handle_chinese_chars && character >= kIdeographs[0].first &&
                              in_ranges(character, kIdeographs);
    if (stands_alone) folder.push(' ');
    folder.push(character);
    if (stands_alone) folder.push(' ');
  }
  folder.flush();
  return normalized;
}

}  // namespace berth
