#include "engine/tasks/losses/right_answers.h"

#include <algorithm>

#include "engine/tasks/text_rows.h"

namespace berth {

RightAnswers::RightAnswers(std::span<const BatchRow> rows, int64_t texts) {
  int32_t place = 0;
  for (int64_t text = 1; text < texts; ++text) {
    for (const BatchRow& row : rows) {
      const bool has_it = text < std::ssize(row.example.text_ends());
      (has_it ? places_[text_hash(row.example, text)] : lacking_).push_back(place++);
    }
  }
  are_unique_ = lacking_.empty();
  for (const BatchRow& row : rows) {
    const uint64_t positive = text_hash(row.example, 1);
    std::vector<uint64_t>& known = positives_[anchors_.emplace_back(text_hash(row.example, 0))];
    if (std::ranges::count(known, positive) == 0) known.push_back(positive);
    are_unique_ = are_unique_ && known.size() == 1 && places_[positive].size() == 1;
  }
}

bool RightAnswers::has_wrong_answer(int64_t row) const {
  return positives_.at(anchors_[row]).size() < places_.size();
}

void RightAnswers::mask(int64_t row, std::span<float> scores) const {
  constexpr float kFarBelowAnyScore = -1e4;
  for (const int32_t place : lacking_) scores[place] = kFarBelowAnyScore;
  for (const uint64_t positive : positives_.at(anchors_[row])) {
    for (const int32_t place : places_.at(positive)) {
      if (place != row) scores[place] = kFarBelowAnyScore;
    }
  }
}

}  // namespace berth
