#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "berth/v1/job.pb.h"

namespace berth {

// A file may give a model's named classes as numbers, with nothing to say that it numbers them as
// the model does. This holds that assumption against the predictions. For any other job it does
// nothing.
class NumberingCheck {
 public:
  // The job must outlive it.
  explicit NumberingCheck(const v1::PreparedJob& job);

  bool is_on() const { return !agreed_.empty(); }
  void add(int32_t given, int32_t predicted);
  // Throws kBadInput if exchanging two of the numbers would agree better, by more than chance.
  void finish() const;

 private:
  const v1::DataSummary& data_;
  std::vector<int64_t> agreed_;                              // By class.
  std::map<std::pair<int32_t, int32_t>, int64_t> confused_;  // Either way round; the lower first.
};

}  // namespace berth
