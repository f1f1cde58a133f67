#pragma once

// Scores of ranked lists, as trec_eval takes them.

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "berth/v1/progress.pb.h"

namespace berth {

inline constexpr const char* kNdcg = "ndcg_at_10";
inline constexpr std::array<std::string_view, 4> kSearchMetrics = {kNdcg, "mrr_at_10",
                                                                   "recall_at_10", "recall_at_100"};
// Recall says little where every candidate is ranked.
inline constexpr std::span kRerankingMetrics = std::span(kSearchMetrics).first<2>();
// No metric looks further down a list.
inline constexpr int32_t kScoredRanks = 100;

// The mean of each of kSearchMetrics over some queries.
class RankingScores {
 public:
  // A gain is a document's grade, and 0 unless it is relevant. `ranked` has those of the documents
  // found, best first, and `relevant` all that are above 0, which are at least one.
  void add(std::span<const float> ranked, std::vector<float> relevant);
  // Sets the first so many metrics, and the number of queries.
  void report(size_t metrics, v1::Evaluation& result) const;

 private:
  std::array<double, kSearchMetrics.size()> sums_{};
  int64_t queries_ = 0;
};

}  // namespace berth
