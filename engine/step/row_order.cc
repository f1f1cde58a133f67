#include "engine/step/row_order.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "common/units.h"
#include "engine/job/cadence.h"
#include "engine/nn/keys.h"

namespace berth {
namespace {

// Where a random permutation of [0, count) sends `index`. A Feistel network permutes the next
// power of four; applying it until the value is back in range permutes the range itself.
int64_t permute(uint64_t key, uint64_t index, uint64_t count) {
  constexpr int kRounds = 12;
  const int half_bits = std::max(2, static_cast<int>(std::bit_width(count - 1) + 1) / 2);
  const uint64_t half_mask = (uint64_t{1} << half_bits) - 1;
  do {
    uint64_t left = index >> half_bits;
    uint64_t right = index & half_mask;
    for (int round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (derive_key(derive_key(key, round), right) & half_mask));
    }
    index = left << half_bits | right;
  } while (index >= count);
  return static_cast<int64_t>(index);
}

}  // namespace

RowOrder::RowOrder(const v1::JobSpec& job, int64_t rows)
    : rows_(rows),
      batch_size_(job.batch_size()),
      shuffle_(job.shuffle()),
      key_(root_key(job.seed(), RandomUse::kRowOrder)),
      steps_per_epoch_(ceil_div(rows, batch_size_)),
      total_steps_(steps_of_job(job, rows)) {}

std::vector<int64_t> RowOrder::rows_of_step(int64_t step) const {
  const uint64_t epoch_key = derive_key(key_, (step - 1) / steps_per_epoch_);
  const int64_t first = (step - 1) % steps_per_epoch_ * batch_size_;
  std::vector<int64_t> rows;
  for (int64_t place = first; place < std::min(first + batch_size_, rows_); ++place) {
    rows.push_back(shuffle_ ? permute(epoch_key, place, rows_) : place);
  }
  return rows;
}

}  // namespace berth
