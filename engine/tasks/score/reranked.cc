#include "engine/tasks/score/reranked.h"

#include <algorithm>
#include <cmath>

namespace berth {

void RerankedLists::finish(v1::Evaluation& result) {
  std::span<Pair> all = pairs_.items();
  std::ranges::sort(
      all, {}, [](const Pair& each) { return std::tuple(each.query, each.document, -each.label); });
  const auto copies = std::ranges::unique(
      all, {}, [](const Pair& each) { return std::pair(each.query, each.document); });
  all = all.first(copies.begin() - all.begin());

  // Whole numbers are grades. Any others are a teacher's, whose first choice is relevant.
  const bool are_grades = std::ranges::all_of(
      all, [](const Pair& each) { return each.label == std::floor(each.label); });
  RankingScores scores;
  while (!all.empty()) {
    const std::span<Pair> list = std::ranges::equal_range(all, all[0].query, {}, &Pair::query);
    all = all.subspan(list.size());
    const auto [worst, best] = std::ranges::minmax(list, {}, &Pair::label);
    if (worst.label == best.label) continue;
    // The same tokens tie, whatever rounding the plan gave them.
    std::ranges::sort(list, {}, &Pair::tokens);
    for (size_t i = 1; i < list.size(); ++i) {
      if (list[i].tokens == list[i - 1].tokens) list[i].logit = list[i - 1].logit;
    }
    // A tie counts against the model, or one that told nothing apart would gain by the file's
    // order.
    std::ranges::sort(list, {},
                      [](const Pair& each) { return std::pair(-each.logit, each.label); });
    std::vector<float> ranked, relevant;
    for (const Pair& each : list) {
      const bool is_graded = are_grades && best.label > 0;
      ranked.push_back(is_graded ? std::max(0.0F, each.label) : each.label == best.label ? 1 : 0);
      if (ranked.back() > 0) relevant.push_back(ranked.back());
    }
    scores.add(ranked, relevant);
  }
  scores.report(kRerankingMetrics.size(), result);
}

}  // namespace berth
