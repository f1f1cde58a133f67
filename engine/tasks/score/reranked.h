#pragma once

#include "common/scratch_list.h"
#include "engine/tasks/score/ranking.h"
#include "engine/tasks/text_rows.h"

namespace berth {

// Ranks each query's candidates by a reranker's logits, wherever in a file they were.
class RerankedLists {
 public:
  explicit RerankedLists(const fs::path& scratch_dir) : pairs_(scratch_dir) {}

  // `tokens` is a hash of the pair's.
  void add(uint64_t query, const Keyed& document, uint64_t tokens, float logit) {
    pairs_.add({query, document.key, tokens, document.value, logit});
  }
  // Call once. Sets kRerankingMetrics, over the queries whose candidates' labels are not all alike.
  void finish(v1::Evaluation& result);

 private:
  struct Pair {
    uint64_t query;
    uint64_t document;
    uint64_t tokens;
    float label;
    float logit;
  };

  ScratchList<Pair> pairs_;
};

}  // namespace berth
