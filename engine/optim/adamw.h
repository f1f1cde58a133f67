#ifndef BERTH_ENGINE_OPTIM_ADAMW_H_
#define BERTH_ENGINE_OPTIM_ADAMW_H_

#include <cstdint>

#include "berth/v1/job.pb.h"
#include "engine/model/parameters.h"
#include "kernels/device.h"

namespace berth {

// torch.optim.AdamW after clipping by the global norm, with Trainer's choice of what decays.
class AdamWOptimizer {
 public:
  // Takes the moments' memory from the arena. The arguments must outlive the optimizer.
  AdamWOptimizer(const v1::JobSpec& job, const Parameters& parameters, Device& device);

  int64_t state_bytes() const { return mean_.bytes() + variance_.bytes(); }

  // Returns to the state before the first step.
  void reset();

  // Takes update number `step`, from 1, and clears the gradients. Leaves the square of their norm
  // before clipping in `squared_norm`, f32 [1, 1].
  void update(int64_t step, double learning_rate, Tensor squared_norm);

 private:
  const v1::JobSpec& job_;
  const Parameters& parameters_;
  Device& device_;
  Tensor mean_;
  Tensor variance_;
};

}  // namespace berth

#endif  // BERTH_ENGINE_OPTIM_ADAMW_H_
