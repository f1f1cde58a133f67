#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/nn/micro_batch.h"

namespace berth {

// Equal for texts with the same tokens. `text` counts among an embedding job's row's, from 0.
uint64_t text_hash(const Example& row, int64_t text);

// Which of a batch's candidates are right for each row's anchor: its own positive, that of any
// other row with the same anchor, and every copy of those. The candidates are each row's second
// text, then each row's third, and so on.
class RightAnswers {
 public:
  explicit RightAnswers(std::span<const BatchRow> rows);

  // Whether each row has only its own positive.
  bool are_unique() const { return are_unique_; }
  bool has_wrong_answer(int64_t row) const;
  // Makes the scores of the row's right answers count for nothing in a softmax, but for its own.
  void mask(int64_t row, std::span<float> scores) const;

 private:
  std::vector<uint64_t> anchors_;                                  // By row.
  std::unordered_map<uint64_t, std::vector<uint64_t>> positives_;  // By anchor, each once.
  std::unordered_map<uint64_t, std::vector<int32_t>> places_;      // By candidate.
  size_t candidates_ = 0;
  bool are_unique_ = true;
};

}  // namespace berth
