#pragma once

#include "engine/data/token_file.h"
#include "engine/tasks/score/predictions.h"
#include "engine/tasks/search/retrieval.h"

namespace berth {

// How far down mining may look.
inline constexpr int32_t kMostRanks = 1000;

// With its defaults. Throws kBadInput.
v1::Mining resolve_mining(v1::Mining mining);

// Finds hard negatives among the rows of a job whose purpose is to mine. docs/tasks.md describes
// the lines that it writes.
class Miner {
 public:
  // The job and the rows must outlive it.
  Miner(const Scoring& scoring, const TokenFile& rows);

  // The next rows. Throws kDiverged if an output is not finite.
  void add(std::span<const BatchRow> rows, std::span<const RowOutput> outputs);
  // Writes a line for each query, and returns a sentence or two on what was found.
  std::string finish(const PredictionWriter::Sink& sink);

 private:
  std::vector<Hit> negatives_of(const Retrieval::Found& found) const;
  std::string text_of(const TextId& text) const;
  std::string lists_of(std::string_view kind, std::span<const Hit> documents) const;

  const v1::Mining& options_;
  const TokenFile& rows_;
  Retrieval retrieval_;
};

}  // namespace berth
