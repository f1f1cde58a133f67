#include "engine/tasks/score/answer_pool.h"

#include <algorithm>
#include <cmath>

#include "engine/tasks/score/scorer.h"

namespace berth {

AnswerPool::AnswerPool(const fs::path& scratch_dir, int64_t most_answers)
    : folder_(scratch_dir),
      anchors_(File::create(folder_.path() / "anchors")),
      matches_(scratch_dir),
      most_answers_(most_answers) {}

void AnswerPool::add_answer(uint64_t text, std::span<const float> embedding) {
  if (has_overflowed_ || answers_.contains(text)) return;
  if (std::ssize(answers_) == most_answers_) {
    has_overflowed_ = true;
    answers_.clear();
    return;
  }
  const float length = length_of_vector(embedding);
  std::vector<float>& unit = answers_[text];
  for (const float value : embedding) unit.push_back(value / length);
}

void AnswerPool::add_anchor(uint64_t text, uint64_t positive, std::span<const float> embedding) {
  if (has_overflowed_) return;
  const Match match{text, positive};
  matches_.add(match);
  anchors_.write(&match, sizeof match);
  anchors_.write(embedding.data(), embedding.size_bytes());
}

double AnswerPool::accuracy() {
  const std::span<Match> matches = matches_.items();
  std::ranges::sort(matches);

  File anchors = File::open(anchors_.path());
  std::vector<float> embedding(answers_.begin()->second.size());
  double ranked = 0, found = 0;
  for (Match own{}; anchors.read(&own, sizeof own) == sizeof own;) {
    anchors.read(embedding.data(), std::span(embedding).size_bytes());
    const float own_score = dot_product(embedding, answers_.at(own.positive));
    bool has_wrong_answer = false, is_found = true;
    for (const auto& [text, answer] : answers_) {
      if (std::ranges::binary_search(matches, Match{own.anchor, text})) continue;
      has_wrong_answer = true;
      is_found = is_found && own_score > dot_product(embedding, answer);
    }
    ranked += has_wrong_answer ? 1 : 0;
    found += has_wrong_answer && is_found ? 1 : 0;
  }
  return ratio(found, ranked);
}

}  // namespace berth
