#pragma once

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

namespace berth::test {

// A collective's place among those of all communicators. NCCL may hold a kernel back until the one
// that its rank launched before has started, so the ranks' orders must be parts of a single one.
// Callers take turns.
class LaunchOrder {
 public:
  // Notes that some rank launched `next` straight after this. Returns false if the ranks have
  // already put `next` before this, directly or by way of other collectives.
  bool put_before(const std::shared_ptr<LaunchOrder>& next) {
    if (next->leads_to(this)) return false;
    if (std::ranges::find(next_, next) == next_.end()) next_.push_back(next);
    return true;
  }

 private:
  bool leads_to(const LaunchOrder* goal) const {
    std::set<const LaunchOrder*> seen;
    std::vector<const LaunchOrder*> open = {this};
    while (!open.empty()) {
      const LaunchOrder* here = open.back();
      open.pop_back();
      if (here == goal) return true;
      for (const auto& next : here->next_) {
        if (seen.insert(next.get()).second) open.push_back(next.get());
      }
    }
    return false;
  }

  std::vector<std::shared_ptr<LaunchOrder>> next_;
};

}  // namespace berth::test
