#include "engine/tasks/score/answer_finder.h"

#include <algorithm>
#include <numeric>

#include "engine/tasks/score/scorer.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

constexpr size_t kPlacesTried = 20;

// One end of an answer, in one window.
class Boundary {
 public:
  Boundary(const Example& window, std::span<const float> logits, size_t column) {
    for (size_t token = 0; token < window.ids.size(); ++token) {
      logits_.push_back(logits[2 * token + column]);
    }
    std::vector<float> possible = {logits_[0]};
    for (const Word& word : window.words) possible.push_back(logits_[word.token]);
    total_ = log_sum_exp(possible);
  }

  float logit(int32_t token) const { return logits_[token]; }
  double chance(int32_t token) const { return std::exp(logits_[token] - total_); }

  // The question's tokens take up places here, as they do there.
  std::vector<int32_t> likeliest() const {
    std::vector<int32_t> tokens(logits_.size());
    std::iota(tokens.begin(), tokens.end(), 0);
    std::ranges::stable_sort(tokens, std::greater(), [&](int32_t token) { return logits_[token]; });
    tokens.resize(std::min(tokens.size(), kPlacesTried));
    return tokens;
  }

 private:
  std::vector<float> logits_;
  double total_ = 0;
};

}  // namespace

AnswerFinder::AnswerFinder(const v1::JobSpec& job)
    : most_tokens_(job.has_max_answer_length()
                       ? job.max_answer_length()
                       : static_cast<int32_t>(declared_default("max_answer_length"))),
      allows_none_(job.allow_no_answer()) {}

void AnswerFinder::add(const Example& window, std::span<const float> logits) {
  const Boundary starts(window, logits, 0), ends(window, logits, 1);
  const auto choice = [&](int32_t start, int32_t end) {
    return Choice{{.score = starts.chance(start) * ends.chance(end)},
                  starts.logit(start) + ends.logit(end)};
  };
  if (!none_ || choice(0, 0).logit_sum < none_->logit_sum) none_ = choice(0, 0);
  if (window.words.empty()) return;

  const int32_t first = window.words.front().token, last = window.words.back().token;
  const std::vector<int32_t> likely_ends = ends.likeliest();
  for (const int32_t start : starts.likeliest()) {
    for (const int32_t end : likely_ends) {
      if (start < first || end < start || end > last || end - start >= most_tokens_) continue;
      if (best_ && starts.logit(start) + ends.logit(end) <= best_->logit_sum) continue;
      best_ = choice(start, end);
      const int32_t begin = window.words[start - first].text_start;
      const Word& final_word = window.words[end - first];
      best_->answer.span = {begin, std::max(begin, final_word.text_start + final_word.text_bytes)};
    }
  }
}

Answer AnswerFinder::take() {
  const std::optional<Choice> best = std::exchange(best_, std::nullopt);
  const Choice none = std::exchange(none_, std::nullopt).value();
  return !best || (allows_none_ && none.logit_sum > best->logit_sum) ? none.answer : best->answer;
}

}  // namespace berth
