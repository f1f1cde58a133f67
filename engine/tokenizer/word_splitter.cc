#include "engine/tokenizer/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <string>

#include "common/error.h"

namespace berth {
namespace {

// The `tokenizers` library matches with Oniguruma and Unicode 16. PCRE2 10.42 knows Unicode 14, so
// the letters and numbers that have come since are listed, and its \s would take in U+180E.
constexpr std::string_view kLetters =
    R"(\p{L}\x{1C89}\x{1C8A}\x{A7CB}-\x{A7CD}\x{A7DA}-\x{A7DC}\x{105C0}-\x{105F3})"
    R"(\x{10D4A}-\x{10D65}\x{10D6F}-\x{10D85}\x{10EC2}-\x{10EC4}\x{1123F}\x{11240})"
    R"(\x{11380}-\x{11389}\x{1138B}\x{1138E}\x{11390}-\x{113B5}\x{113B7}\x{113D1}\x{113D3})"
    R"(\x{11BC0}-\x{11BE0}\x{11F02}\x{11F04}-\x{11F10}\x{11F12}-\x{11F33}\x{1342F})"
    R"(\x{13441}-\x{13446}\x{13460}-\x{143FA}\x{16100}-\x{1611D}\x{16D40}-\x{16D6C}\x{18CFF})"
    R"(\x{1B132}\x{1B155}\x{1DF25}-\x{1DF2A}\x{1E030}-\x{1E06D}\x{1E4D0}-\x{1E4EB})"
    R"(\x{1E5D0}-\x{1E5ED}\x{1E5F0}\x{2B739}\x{2EBF0}-\x{2EE5D}\x{31350}-\x{323AF})";
constexpr std::string_view kNumbers =
    R"(\p{N}\x{10D40}-\x{10D49}\x{116D0}-\x{116E3}\x{11BF0}-\x{11BF9}\x{11F50}-\x{11F59})"
    R"(\x{16130}-\x{16139}\x{16D70}-\x{16D79}\x{1CCF0}-\x{1CCF9}\x{1D2C0}-\x{1D2D3})"
    R"(\x{1E4F0}-\x{1E4F9}\x{1E5F1}-\x{1E5FA})";
constexpr std::string_view kSpaces = R"(\t-\r\x{85}\p{Z})";

using Pattern = std::unique_ptr<pcre2_code, void (*)(pcre2_code*)>;

Pattern compile_word_pattern() {
  const std::string source = fmt::format(
      "'s|'t|'re|'ve|'m|'ll|'d| ?[{0}]+| ?[{1}]+| ?[^{0}{1}{2}]+|[{2}]+(?![^{2}])|[{2}]+", kLetters,
      kNumbers, kSpaces);
  int error = 0;
  size_t offset = 0;
  Pattern pattern(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, nullptr),
                  pcre2_code_free);
  if (!pattern) fail(ErrorKind::kInternal, "PCRE2 cannot compile GPT-2's split: error {}", error);
  pcre2_jit_compile(pattern.get(), PCRE2_JIT_COMPLETE);  // Where this fails, matching is slower.
  return pattern;
}

}  // namespace

void split_as_gpt2(std::string_view text, const std::function<void(std::string_view)>& take_word) {
  static const Pattern kPattern = compile_word_pattern();
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  while (!text.empty()) {
    // Its check of the encoding would read all the rest of the text for every word.
    const int result = pcre2_match(kPattern.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                   text.size(), 0, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (result < 0) fail(ErrorKind::kInternal, "PCRE2 cannot split a text: error {}", result);
    const size_t length = pcre2_get_ovector_pointer(match.get())[1];
    take_word(text.substr(0, length));
    text.remove_prefix(length);
  }
}

}  // namespace berth
