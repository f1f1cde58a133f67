#pragma once

// A query's documents, whether a file gives them as positives and negatives or with scores.

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/data/scores.h"
#include "engine/data/source.h"
#include "engine/tasks/text_rows.h"

namespace berth {

inline constexpr size_t kMostDocuments = 4096;

struct Document {
  Encoding tokens;
  Keyed about;  // With the file's score, or else 1 for a positive and 0 for a negative.
  std::string_view text;
};

struct Documents {
  std::vector<Document> all;  // The positives first.
  size_t positives = 0;
  bool have_scores = false;

  // Visits each positive, followed by all the negatives. Of one list with scores, the positives are
  // those with the highest, unless all have one score that is not above 0. Returns false if there
  // is none.
  bool for_each_positive(const std::function<void(std::span<const Document>)>& visit) const;
};

// Reads one file's rows. The arguments must outlive it.
class DocumentReader {
 public:
  struct Rules {
    // Whether there may be a score for each negative alone: how far it is below the positive.
    bool takes_margins = false;
    // Whether a negative with a positive's tokens stays, for a loss that passes over it by itself.
    bool keeps_copies = false;
  };
  using Encode = std::function<Encoding(std::string_view document)>;

  DocumentReader(const v1::JobSpec& job, const DataFile& file);

  // They point into the row.
  Documents read(const TextExample& row, const Rules& rules, const Encode& encode);
  void finish(Findings& findings) const;

 private:
  std::vector<float> scores_of(const TextExample& row, const Rules& rules);

  const DataFile& file_;
  ScoreReader scores_;
  LineTally with_copies_;
  bool are_all_ids_ = true;
  std::string an_id_;
};

}  // namespace berth
