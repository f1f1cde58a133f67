#include "engine/data/column_names.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "engine/data/text.h"

namespace berth {
namespace {

constexpr std::string_view kIdWords[] = {"id",   "ids", "qid", "idx", "index",  "uuid",
                                         "guid", "key", "row", "no",  "number", "unnamed"};
constexpr std::pair<std::string_view, std::string_view> kPairNames[] = {
    {"premise", "hypothesis"}, {"question", "sentence"}, {"question", "answer"},
    {"query", "passage"},      {"text", "text_pair"},    {"text", "text2"}};

}  // namespace

bool is_one_of(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::find(names, fold_case(name)) != names.end();
}

bool is_pair(const std::string& first_name, const std::string& second_name) {
  const std::string first = fold_case(first_name);
  std::string second = fold_case(second_name);
  for (const auto& [one, other] : kPairNames) {
    if (first == one && second == other) return true;
  }
  const auto [a, b] = std::ranges::mismatch(first, second);
  if (a == first.end() || b == second.end()) return false;
  if ((*a != '1' && *a != 'a') || *b != *a + 1) return false;
  *b = *a;
  return first == second;
}

bool is_scores_name(std::string_view name) { return fold_case(name).find("score") != name.npos; }

bool is_of_negatives(std::string_view name) {
  const std::string folded = fold_case(name);
  return folded.starts_with("neg") || folded.starts_with("hard_neg");
}

bool is_negative_name(std::string_view name) {
  return is_of_negatives(name) && !is_scores_name(name);
}

std::optional<size_t> column_position(std::string_view key) {
  size_t position = 0;
  const auto [end, error] = std::from_chars(key.begin(), key.end(), position);
  if (error != std::errc() || end != key.end()) return std::nullopt;
  return position;
}

bool is_usual_column_name(std::string_view cell) {
  return is_one_of(cell, kTextNames) || is_one_of(cell, kLabelNames);
}

bool is_usual_text_name(std::string_view cell) { return is_one_of(cell, kTextNames); }

bool is_likely_label_name(std::string_view cell) { return is_one_of(cell, kLikelyLabelNames); }

bool is_words_name(std::string_view cell) { return is_one_of(cell, kWordsNames); }

bool is_tags_name(std::string_view cell) { return is_one_of(cell, kTagsNames); }

bool is_id_name(std::string_view name) {
  std::vector<std::string> words;
  unsigned char previous = ' ';
  const auto is_letter = [](unsigned char c) { return c >= 0x80 || std::isalpha(c) != 0; };
  for (const unsigned char c : name) {
    const bool starts_word = !is_letter(previous) || (std::islower(previous) && std::isupper(c));
    if (is_letter(c) && starts_word) words.emplace_back();
    if (is_letter(c)) words.back() += static_cast<char>(c);
    previous = c;
  }
  return words.empty() || is_one_of(words.back(), kIdWords) || fold_case(words.front()) == "id" ||
         name.starts_with("__index_level_");
}

bool is_sentence_id_name(std::string_view name) {
  const std::string folded = fold_case(trim_space(name));
  const bool is_of_sentences = folded.starts_with("sentence") || folded.starts_with("sent_") ||
                               folded.starts_with("sent ") || folded == "sentid";
  return is_of_sentences && (folded.ends_with('#') || folded.ends_with("num") ||
                             folded.ends_with("id") || is_id_name(name));
}

bool names_candidates(const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [](auto& name) { return is_one_of(name, kAnchorNames); }) &&
         std::ranges::any_of(names, [](auto& name) {
           return is_negative_name(name) || is_one_of(name, kDocumentListNames);
         });
}

bool looks_like_header(const std::vector<std::string>& cells) {
  const auto pair = std::ranges::adjacent_find(cells, is_pair);
  const auto has = [&](const auto& names) {
    return std::ranges::any_of(cells, [&](auto& cell) { return is_one_of(cell, names); });
  };
  return pair != cells.end() || std::ranges::any_of(cells, is_usual_column_name) ||
         (has(kAnchorNames) && (has(kContextNames) || has(kPositiveNames)));
}

bool is_tagging_header(const std::vector<std::string>& cells) {
  return std::ranges::any_of(cells, is_words_name) && std::ranges::any_of(cells, is_tags_name);
}

bool names_column(std::string_view key, const std::vector<std::string>& names, size_t column) {
  return column_position(key) == column ||
         (column < names.size() && fold_case(trim_space(key)) == fold_case(names[column]));
}

}  // namespace berth
