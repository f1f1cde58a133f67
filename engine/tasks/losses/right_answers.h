#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/nn/micro_batch.h"

namespace berth {

// Which of a batch's candidates are right for each row's anchor: its own positive, that of any
// other row with the same anchor, and every copy of those. The candidates are each row's second
// text, then each row's third, and so on up to `texts`. Those that a row lacks are right for all.
class RightAnswers {
 public:
  RightAnswers(std::span<const BatchRow> rows, int64_t texts);

  // Whether each row has only its own positive.
  bool are_unique() const { return are_unique_; }
  bool has_wrong_answer(int64_t row) const;
  // Makes the scores of the row's right answers count for nothing in a softmax, but for its own.
  void mask(int64_t row, std::span<float> scores) const;

 private:
  std::vector<uint64_t> anchors_;                                  // By row.
  std::unordered_map<uint64_t, std::vector<uint64_t>> positives_;  // By anchor, each once.
  std::unordered_map<uint64_t, std::vector<int32_t>> places_;      // By candidate.
  std::vector<int32_t> lacking_;
  bool are_unique_ = true;
};

}  // namespace berth
