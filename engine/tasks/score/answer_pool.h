#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "common/scratch_list.h"

namespace berth {

// Ranks every anchor of a file against all of its distinct answers, as long as those are few. Texts
// are known by their hashes. The anchors wait on the disk.
class AnswerPool {
 public:
  AnswerPool(const fs::path& scratch_dir, int64_t most_answers);

  // If so, nothing more is kept, and there is no accuracy.
  bool has_overflowed() const { return has_overflowed_; }

  // An anchor's positive must be among the answers by the end.
  void add_answer(uint64_t text, std::span<const float> embedding);
  void add_anchor(uint64_t text, uint64_t positive, std::span<const float> embedding);

  // Call once. Of the anchors for which some answer is wrong, the share whose positive has a higher
  // cosine than all such answers.
  double accuracy();

 private:
  struct Match {
    uint64_t anchor;
    uint64_t positive;

    auto operator<=>(const Match&) const = default;
  };

  TempDir folder_;
  File anchors_;  // A Match and an embedding for each.
  ScratchList<Match> matches_;
  std::unordered_map<uint64_t, std::vector<float>> answers_;  // Of length 1.
  int64_t most_answers_;
  bool has_overflowed_ = false;
};

}  // namespace berth
