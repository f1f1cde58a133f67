#include "engine/tasks/score/answer_match.h"

#include <algorithm>
#include <cctype>
#include <iterator>
#include <vector>

#include "engine/data/text.h"
#include "engine/tokenizer/characters.h"
#include "engine/tokenizer/pattern.h"

namespace berth {
namespace {

std::vector<std::string> normalised_words(std::string_view answer) {
  static const Pattern kArticles =
      Pattern::trusted(R"((?<![\p{L}\p{N}])(?:a|an|the)(?![\p{L}\p{N}]))");
  std::string text;
  for_each_character(answer, [&](char32_t character, size_t /*begin*/, size_t /*end*/) {
    if (character < 0x80 && std::ispunct(static_cast<int>(character)) != 0) return;
    append_character(is_white_space(character) ? U' ' : lower_case(character), text);
  });
  std::string plain = text;
  kArticles.for_each_match(
      text, [&](size_t begin, size_t end) { plain.replace(begin, end - begin, end - begin, ' '); });
  return split_at_blanks(plain);
}

double word_f1(std::vector<std::string> a, std::vector<std::string> b) {
  if (a.empty() || b.empty()) return a == b ? 1 : 0;
  std::ranges::sort(a);
  std::ranges::sort(b);
  std::vector<std::string> shared;
  std::ranges::set_intersection(a, b, std::back_inserter(shared));
  return 2.0 * static_cast<double>(shared.size()) / static_cast<double>(a.size() + b.size());
}

}  // namespace

AnswerMatch match_answer(std::string_view answer, std::span<const std::string> references) {
  std::vector<std::vector<std::string>> wanted;
  for (const std::string& reference : references) {
    if (auto words = normalised_words(reference); !words.empty())
      wanted.push_back(std::move(words));
  }
  if (wanted.empty()) wanted.emplace_back();
  const std::vector<std::string> words = normalised_words(answer);
  AnswerMatch best;
  for (const std::vector<std::string>& each : wanted) {
    if (each == words) best.exact = 1;
    best.f1 = std::max(best.f1, word_f1(words, each));
  }
  return best;
}

}  // namespace berth
