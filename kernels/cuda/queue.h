#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "kernels/backend.h"
#include "kernels/cuda/runtime.h"

namespace berth::cuda {

// A back end's stream on the current GPU, and every way in which the host waits for it.
//
// A collective in the stream may be waiting for a rank that has died. So under a watch the host
// never sleeps in the driver, where nothing could wake it: it polls, and it stays so few ops ahead
// of the GPU that a launch never finds the driver's own queue full.
class WorkQueue {
 public:
  static constexpr int kFences = 4;
  static constexpr int64_t kOpsBetweenFences = 32;

  WorkQueue();

  cudaStream_t stream() const { return stream_.get(); }
  void set_watch(PeerWatch watch) { watch_ = std::move(watch); }

  // To be told of all work that is put in the stream. Waits only while the GPU has plenty to do.
  void count(int64_t ops);
  // An event that was never recorded counts as reached.
  void await(const Event& event) const;
  void drain() const;

 private:
  Stream stream_;
  Event drained_ = create_event();
  std::array<Event, kFences> fences_;
  int next_fence_ = 0;
  int64_t ops_since_fence_ = 0;
  PeerWatch watch_;
};

}  // namespace berth::cuda
