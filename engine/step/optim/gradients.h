#pragma once

#include <cstdint>
#include <vector>

#include "engine/comm/grid.h"
#include "engine/nn/parameters.h"
#include "kernels/device.h"

namespace berth {

// Turns each rank's own gradients into those of the global batch. They travel in buckets, last
// bucket first, so that most have arrived by the time the backward pass ends. The sequence of
// collectives is the same in every step, whatever a rank had to do in it.
class GradientExchange {
 public:
  // If `sharded`, each replica ends up with only its own part of every bucket, and the parameters
  // must be divisible into that many parts. The arguments must outlive the exchange.
  GradientExchange(const Parameters& parameters, bool sharded, Device& device,
                   const Groups& groups);

  // The elements whose summed gradient this rank gets, and which it therefore updates, in order.
  const std::vector<Range>& owned() const { return owned_; }

  // Starts on the buckets that lie wholly at or beyond this element.
  void send_from(int64_t element);

  // Completes the step's sums. Adds this rank's term of their squared norm to `squared_norm`,
  // f32 [1, 1]: over all ranks, the terms count each of the model's parameters once.
  void finish(Tensor squared_norm);

  // Gives a tensor shaped as Parameters::all() the other replicas' owned elements of it.
  void share_owned(Tensor flat) const;

  bool sharded() const { return sharded_; }

 private:
  void add_squared_norm(Tensor squared_norm) const;

  const Parameters& parameters_;
  bool sharded_;
  Device& device_;
  Groups groups_;
  std::vector<Range> buckets_;
  std::vector<Range> owned_;
  int64_t unsent_ = 0;  // Buckets, from the first.
};

inline Tensor elements_of(const Tensor& flat, const Range& range) {
  return flat.slice_cols(range.first, range.count);
}

}  // namespace berth
