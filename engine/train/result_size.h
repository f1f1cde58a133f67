#pragma once

#include <cstdint>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"
#include "common/files.h"

namespace berth {

// The most disk that the first rank's output folder takes.
struct ResultSize {
  int64_t weights = 0;
  // The best weights so far, if they leave frozen ones out. Otherwise they take the place of those
  // above until the end.
  int64_t best = 0;
  // The configuration, the tokenizer, the reports, any adapter and any predictions.
  int64_t description = 0;
  int64_t classes = 0;  // Of that, what the reports say of each class.
  int64_t logs = 0;
  int64_t evaluation = 0;  // What one keeps on disk while it runs.

  int64_t finished() const { return weights + description + logs; }
  int64_t total() const { return finished() + best + evaluation; }
};

ResultSize result_size(const v1::PreparedJob& job, const v1::Plan& plan, const fs::path& model_dir);

// About the part of that which grows with the model or the rows, for a caller that does not have
// the model's files yet.
int64_t result_bulk_bytes(const v1::PreparedJob& job, const v1::Plan& plan);

// Of metrics.jsonl and evaluations.jsonl together, at the end.
int64_t log_disk_bytes(const v1::JobSpec& job, const v1::Plan& plan);

}  // namespace berth
