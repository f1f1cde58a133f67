#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace berth {

inline constexpr int32_t kNoTarget = -1;

// A word of a row that has a tag for each.
struct Word {
  // Where its first token is in the row's ids. kNoTarget if it yields no token or was cut off: the
  // model then says nothing of it, so a scorer must not count it as right.
  int32_t token = kNoTarget;
  int32_t tag = 0;  // The true one, whether or not it has a token. 0 when predicting.
  int32_t text_start = 0;
  int32_t text_bytes = 0;
};

// One tokenised row, special tokens included.
struct Example {
  std::span<const int32_t> ids;
  int32_t second_segment = 0;  // Tokens from here on have type 1. ids.size() if there are none.
  int32_t class_id = 0;        // If the row's label is a class,
  float score = 0;             // or a number.
  // The task's own, such as each token's tag or the ids of the row's labels.
  std::span<const int32_t> annotations;
  // Every word of a tagged sentence, even those that the annotations lack.
  std::span<const Word> words;
  std::string_view word_texts;
  // Its number among the data file's rows, from 0. Numbers never fall, pass over the rows that
  // were left out, and repeat where one makes several. A language model's block has its own.
  int64_t input_row = 0;

  // In a row of several texts, the annotations begin with where in `ids` each ends.
  std::span<const int32_t> text_ends() const {
    return {annotations.begin(), std::ranges::find(annotations, std::ssize(ids)) + 1};
  }
  std::string_view text_of(const Word& word) const {
    return word_texts.substr(word.text_start, word.text_bytes);
  }
};

}  // namespace berth
