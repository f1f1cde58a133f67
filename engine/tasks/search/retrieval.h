#pragma once

// Searching among an embedding job's rows. Each is one of these:
//  - a query, a positive and any negatives, all of which are documents unless there is a corpus;
//  - a corpus's query alone, with a Keyed after its own for each document that was judged;
//  - a corpus's document alone. These come last.

#include <optional>

#include "engine/models/config.h"
#include "engine/tasks/score/scorer.h"
#include "engine/tasks/search/exact_search.h"

namespace berth {

// The gain of a document that is the query itself. Unless it is relevant, it is never found.
inline constexpr float kGainOfItself = -1;

// A job that has more queries than this searches for a fixed sample of them, so that its time does
// not grow as the square of its rows.
int64_t most_queries(const v1::PreparedJob& job);

// Throws kBadInput if the job's is not one of kSimilarityNames.
Similarity similarity_of_job(const v1::PreparedJob& job);

class Retrieval {
 public:
  struct Judgement {
    uint64_t query = 0;
    TextId document;
    float gain = 0;
    float score = 0;  // The two's similarity, if they came in one row.
  };
  struct Found {
    TextId query;
    std::vector<Judgement> relevant;  // Each once.
    std::span<const Hit> hits;
  };

  // With `finds_relevant` false, the hits are the nearest of the other documents.
  Retrieval(const Scoring& scoring, int64_t depth, bool finds_relevant);

  // Each row in turn, with its texts' embeddings.
  void add(const Example& row, std::span<const float> output);
  // Returns the number of documents.
  int64_t finish(const std::function<void(const Found&)>& visit);

  // The row and the text that a TextId::place stands for.
  static std::pair<int64_t, int64_t> row_and_text(const TextId& text);

 private:
  void close_queries();
  std::span<const Judgement> judgements_of(uint64_t query) const;
  bool passes_over(uint64_t query, uint64_t document) const;

  const v1::PreparedJob& job_;
  fs::path scratch_dir_;
  std::shared_ptr<Backend> host_;
  int64_t depth_;
  bool finds_relevant_;
  Similarity similarity_;
  std::optional<ExactSearch> search_;  // From the first row, which tells the width.
  ScratchList<Judgement> judgements_;
  std::optional<std::span<Judgement>> sorted_;  // Once there are no more queries.
  int64_t rows_ = 0;
};

// Gives kSearchMetrics besides all that `of_loss` does, which may be null.
std::unique_ptr<Scorer> make_search_scorer(const Scoring& scoring, std::unique_ptr<Scorer> of_loss);

// What such a scorer keeps on the disk at most.
int64_t search_disk_bytes(const v1::PreparedJob& job, const ModelConfig& config);

}  // namespace berth
