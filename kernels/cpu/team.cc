#include "kernels/cpu/team.h"

#include <numeric>
#include <vector>

#include "kernels/cpu/scratch.h"

namespace berth::cpu {

void Team::split(int64_t count, int64_t item_elements, const Range& body) const {
  constexpr int64_t kElementsWorthThreads = 1 << 15;
  const auto run = [&](int part) {
    body(part, count * part / parts_, count * (part + 1) / parts_);
  };
  if (count * item_elements >= kElementsWorthThreads) return threads_.run(std::cref(run));
  for (int part = 0; part < parts_; ++part) run(part);
}

double Team::sum(int64_t count, int64_t item_elements, const RangeSum& body) const {
  std::vector<double> totals(parts_);
  split(count, item_elements,
        [&](int part, int64_t first, int64_t end) { totals[part] = body(first, end); });
  return std::accumulate(totals.begin(), totals.end(), 0.0);
}

float* Team::scratch(int part, int64_t floats) const {
  return reinterpret_cast<float*>(scratch_ + part_scratch_bytes(floats) * part);
}

void Team::add_partial_sums(Tensor totals, int64_t floats_per_part) const {
  for (int part = 0; part < parts_; ++part) {
    const float* partial = scratch(part, floats_per_part);
    for (int64_t c = 0; c < totals.cols; ++c) totals.as<float>()[c] += partial[c];
  }
}

}  // namespace berth::cpu
