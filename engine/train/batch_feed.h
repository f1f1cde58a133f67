#pragma once

#include <cstdint>
#include <future>

#include "engine/data/token_file.h"
#include "engine/step/row_order.h"
#include "engine/train/planned_trainer.h"

namespace berth {

// The training batches. While a GPU works on one, a thread reads, masks and packs the next.
class BatchFeed {
 public:
  // The arguments must outlive it.
  BatchFeed(const v1::JobSpec& job, const TokenFile& rows, const RowOrder& order,
            const PlannedTrainer& planned)
      : job_(job), rows_(rows), order_(order), planned_(planned) {}

  Batch take(int64_t step);

 private:
  Batch make(int64_t step) const;

  const v1::JobSpec& job_;
  const TokenFile& rows_;
  const RowOrder& order_;
  const PlannedTrainer& planned_;
  int64_t next_step_ = 0;
  std::future<Batch> next_;
};

}  // namespace berth
