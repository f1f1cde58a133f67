#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/comm/grid.h"
#include "engine/nn/model.h"
#include "engine/step/optim/gradients.h"

namespace berth {

// Some of an optimizer's state, as whole tensors that lie in one flat tensor on the device.
struct StateGroup {
  std::vector<NamedParameter> tensors;  // Checkpoints store these names.
  Tensor flat;
  // Every rank calls those that are set: one before using `flat`, one after writing it. The first
  // is set only if `flat` is borrowed, and puts the values there.
  std::function<void()> fill;
  std::function<void()> after_import;
};

// Unscales, clips by the global norm and updates the weights. Weight decay applies to matrices
// alone, as in transformers' Trainer.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  // In the device's arena.
  virtual int64_t state_bytes() const = 0;
  // Returns to the state before the first step, with any master weights that it keeps at zero. The
  // gradients are zero already.
  virtual void reset() = 0;

  // Every rank takes update number `step`, from 1, on the weights that it owns. It is left with no
  // gradients, unless they are those of the blocks' matrices, which the next step sets. If
  // `clipping` tells of an overflow, weights and state stay as they are. `touched` is as for
  // GradientExchange::finish().
  virtual void update(int64_t step, double learning_rate, const Clipping& clipping,
                      const WordRows& touched) = 0;

  // A group may borrow the gradients' memory, which the caller must then clear.
  virtual std::vector<StateGroup> state() const = 0;
  // All the master weights, if it keeps some of them.
  virtual std::optional<StateGroup> offloaded_weights() const { return std::nullopt; }
};

// Adafactor's state is next to nothing, and it needs every gradient whole.
inline bool can_shard_optimizer(const v1::JobSpec& job) { return job.optim() != "adafactor"; }
// And its update takes several passes over whole tensors.
inline bool can_offload_optimizer(const v1::JobSpec& job) { return job.optim() != "adafactor"; }

// These take their state's memory from the arena, or if `offloaded` from the host's. The arguments
// must outlive the result.
std::unique_ptr<Optimizer> make_adamw(const v1::JobSpec& job, const Model& model,
                                      const GradientExchange& exchange, bool offloaded);
std::unique_ptr<Optimizer> make_adafactor(const v1::JobSpec& job, const Model& model,
                                          const Groups& groups);

}  // namespace berth
