#include "engine/tasks/score/ranking.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "engine/tasks/score/scorer.h"

namespace berth {
namespace {

std::span<const float> top(std::span<const float> gains, size_t count) {
  return gains.first(std::min(count, gains.size()));
}

double discounted_gain(std::span<const float> gains) {
  double sum = 0;
  for (size_t rank = 0; rank < gains.size(); ++rank) sum += gains[rank] / std::log2(rank + 2.0);
  return sum;
}

}  // namespace

void RankingScores::add(std::span<const float> ranked, std::vector<float> relevant) {
  std::ranges::sort(relevant, std::greater());
  const auto is_relevant = [](float gain) { return gain > 0; };
  const auto recall = [&](size_t count) {
    return ratio(std::ranges::count_if(top(ranked, count), is_relevant), std::ssize(relevant));
  };
  const std::span<const float> best = top(ranked, 10);
  const auto first = std::ranges::find_if(best, is_relevant);
  const std::array scores = {discounted_gain(best) / discounted_gain(top(relevant, 10)),
                             first == best.end() ? 0 : ratio(1, first - best.begin() + 1),
                             recall(10), recall(kScoredRanks)};
  std::ranges::transform(sums_, scores, sums_.begin(), std::plus());
  ++queries_;
}

void RankingScores::report(size_t metrics, v1::Evaluation& result) const {
  for (size_t i = 0; i < metrics; ++i) {
    (*result.mutable_metrics())[std::string(kSearchMetrics[i])] = ratio(sums_[i], queries_);
  }
  result.set_queries(queries_);
}

}  // namespace berth
