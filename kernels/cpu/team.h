#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "kernels/cpu/thread_pool.h"
#include "kernels/tensor.h"

namespace berth::cpu {

// The threads and the scratch that one op runs with. Work is cut into one part per thread by its
// size alone, so sums are taken in the same order however the threads are scheduled.
class Team {
 public:
  using Range = std::function<void(int part, int64_t first, int64_t end)>;
  using RangeSum = std::function<double(int64_t first, int64_t end)>;

  Team(ThreadPool& threads, std::byte* scratch)
      : threads_(threads), parts_(threads.size()), scratch_(scratch) {}

  int parts() const { return parts_; }

  // Calls `body` once for every part, with its share of [0, count), which may be empty. Each item
  // touches about `item_elements` numbers; too few in all are not worth waking the threads for.
  void split(int64_t count, int64_t item_elements, const Range& body) const;

  // The same, adding up what the calls return in the order of their parts.
  double sum(int64_t count, int64_t item_elements, const RangeSum& body) const;

  // One part's own stretch of the scratch, when each part has `floats` of it.
  float* scratch(int part, int64_t floats) const;

  // Adds to `totals` each part's partial sums, with which its scratch begins.
  void add_partial_sums(Tensor totals, int64_t floats_per_part) const;

 private:
  ThreadPool& threads_;
  int parts_;
  std::byte* scratch_;
};

}  // namespace berth::cpu
