#pragma once

#include <vector>

#include "engine/tasks/tiny_jobs.h"
#include "kernels/device.h"

namespace berth {

struct TinyResult {
  std::vector<double> losses;  // By step, as are the norms.
  std::vector<double> grad_norms;
  std::vector<double> outputs;  // Of the trained model, on the same rows.

  bool operator==(const TinyResult&) const = default;
};

// Always starts from the same weights, and gives its memory back. Every step has the same shapes
// and other dropout masks.
TinyResult run_tiny_job(const TinyJob& tiny, Device& device, DType compute_dtype, int steps);

}  // namespace berth
