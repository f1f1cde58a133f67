#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/tokenizer/tokenizer.h"

namespace berth {

using BytePairMerge = std::pair<std::string, std::string>;

struct ByteLevelOptions {
  bool add_prefix_space = false;
  // For a byte that the vocabulary lacks, which is otherwise dropped.
  std::optional<int32_t> unknown_id;
};

// GPT-2's and RoBERTa's tokenizer. Each word starts as its bytes, and neighbours are joined for as
// long as a merge applies: the earliest in the list first, and then the leftmost.
class ByteLevelBpe : public SubwordModel {
 public:
  // Tokens are as the files spell them, with a visible character for each byte. Throws kBadInput
  // for a merge whose parts or result are not in the vocabulary.
  ByteLevelBpe(const Vocabulary& vocabulary, const std::vector<BytePairMerge>& merges,
               const ByteLevelOptions& options);
  ByteLevelBpe(const ByteLevelBpe&) = delete;
  ByteLevelBpe& operator=(const ByteLevelBpe&) = delete;

  // Changes only bytes that are not UTF-8, to U+FFFD.
  std::string normalize(std::string_view text) const override;
  void append_pieces(std::string_view normalized, bool as_word,
                     std::vector<int32_t>& ids) const override;

 private:
  struct Merge {
    int32_t rank = 0;
    int32_t id = 0;
  };
  class Word;

  const Merge* find_merge(int32_t left, int32_t right) const;
  void index_whole_words(const Vocabulary& vocabulary);

  bool add_prefix_space_;
  std::array<std::optional<int32_t>, 256> byte_ids_;
  std::unordered_map<uint64_t, Merge> merges_;
  // Most words are one token, and need no merging. The keys are views of `spellings_`.
  std::unordered_map<std::string_view, int32_t> whole_words_;
  std::deque<std::string> spellings_;
};

}  // namespace berth
