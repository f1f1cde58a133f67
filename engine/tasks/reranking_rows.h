#pragma once

// A reranker's row is one or more pairs of a query and a document: see text_rows.h. Only a row that
// trains under a loss over lists has several, and it is a whole list.

#include "engine/tasks/row_encoder.h"
#include "engine/tasks/text_rows.h"

namespace berth {

inline constexpr const char* kPairwiseLoss = "binary-cross-entropy";
inline constexpr const char* kMarginsLoss = "margin-mse";
inline constexpr const char* kListwiseLoss = "listnet";

// How a row stands to the others. It is the value of the query's Keyed, which comes last.
enum class ListPlace { kAlone, kWithin, kLast };

struct RerankingRow {
  explicit RerankingRow(const Example& row);

  std::vector<Keyed> documents;
  uint64_t query = 0;
  ListPlace place = ListPlace::kAlone;
};

void tokenize_for_reranking(const Tokenization& all);

}  // namespace berth
