#ifndef BERTH_ENGINE_DEVICES_SELF_CHECK_TINY_JOBS_H_
#define BERTH_ENGINE_DEVICES_SELF_CHECK_TINY_JOBS_H_

// Jobs that need no files and take a moment. Between them they use every op, and each way of
// attending: causal or not, with dropout and without, on heads that suit tensor cores or do not.

#include <cstdint>
#include <vector>

#include "engine/models/family.h"
#include "kernels/device.h"

namespace berth {

struct TinyJob {
  const char* name;
  const Family* family;
  const char* task;
  const char* loss;  // Of embeddings.
  const char* optimizer;
  double dropout;
  int layers;
  int head_size;
  int32_t longest;  // The first row's tokens. The others are shorter.
  int heads = 2;
};

// An encoder's classifier and a decoder's language model come first.
std::vector<TinyJob> tiny_jobs(const DeviceTraits& traits, DType low);

struct TinyResult {
  std::vector<double> losses;  // By step, as are the norms.
  std::vector<double> grad_norms;
  std::vector<double> outputs;  // Of the trained model, on the same rows.

  bool operator==(const TinyResult&) const = default;
};

// Always starts from the same weights, and gives its memory back. Every step has the same shapes
// and other dropout masks.
TinyResult run_tiny_job(const TinyJob& tiny, Device& device, DType low, int steps);

}  // namespace berth

#endif  // BERTH_ENGINE_DEVICES_SELF_CHECK_TINY_JOBS_H_
