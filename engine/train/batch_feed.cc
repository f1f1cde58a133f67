#include "engine/train/batch_feed.h"

#include <utility>
#include <vector>

#include "engine/nn/keys.h"

namespace berth {

Batch BatchFeed::take(int64_t step) {
  Batch batch = next_.valid() && next_step_ == step ? next_.get() : make(step);
  // A CPU rank has no idle core to gain by it.
  if (planned_.is_on_card() && step < order_.total_steps()) {
    next_step_ = step + 1;
    next_ = std::async(std::launch::async, &BatchFeed::make, this, next_step_);
  }
  return batch;
}

Batch BatchFeed::make(int64_t step) const {
  std::vector<BatchRow> rows;
  for (const int64_t row : order_.rows_of_step(step)) {
    rows.push_back({rows_.row(row), example_key(job_.seed(), step, row)});
  }
  return planned_.make_training_batch(std::move(rows));
}

}  // namespace berth
