#pragma once

#include <span>
#include <string>

namespace berth {

struct AnswerMatch {
  double exact = 0;
  double f1 = 0;
};

// SQuAD's scores of an answer against the best of its references, of which a question with no
// answer has none. Case, ASCII punctuation and English articles count for nothing, and F1 is over
// words between spaces.
AnswerMatch match_answer(std::string_view answer, std::span<const std::string> references);

}  // namespace berth
