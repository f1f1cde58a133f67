#include "engine/tasks/losses/right_answers.h"

#include <algorithm>
#include <functional>
#include <string_view>

namespace berth {

uint64_t text_hash(const Example& row, int64_t text) {
  const int32_t first = text == 0 ? 0 : row.annotations[text - 1];
  const std::span<const int32_t> ids = row.ids.subspan(first, row.annotations[text] - first);
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(ids.data()), ids.size_bytes()});
}

RightAnswers::RightAnswers(std::span<const BatchRow> rows) {
  const int64_t texts = rows.empty() ? 0 : std::ssize(rows[0].example.annotations);
  for (int64_t text = 1; text < texts; ++text) {
    for (const BatchRow& row : rows) {
      places_[text_hash(row.example, text)].push_back(static_cast<int32_t>(candidates_++));
    }
  }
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
  for (const uint64_t positive : positives_.at(anchors_[row])) {
    for (const int32_t place : places_.at(positive)) {
      if (place != row) scores[place] = kFarBelowAnyScore;
    }
  }
}

}  // namespace berth
