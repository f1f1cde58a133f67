#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include "kernels/cuda/queue.h"
#include "kernels/cuda/runtime.h"

namespace berth {

// Adds up how long some of a stream's work takes, by the GPU's own clock. The host never waits for
// a reading: it collects those that are there.
class StreamStopwatch {
 public:
  // On the current GPU.
  StreamStopwatch();

  // Times what `enqueue` puts in the stream, which is the same one in every call.
  void time(cudaStream_t stream, const std::function<void()>& enqueue);
  // Of the timed work that the GPU has done.
  double seconds();

 private:
  // A WorkQueue lets the host get fewer collectives ahead of the GPU than this, so a lap is over
  // before its events are needed again.
  static constexpr size_t kLaps =
      (cuda::WorkQueue::kFences + 2) * cuda::WorkQueue::kOpsBetweenFences;

  struct Lap {
    cuda::Event start;
    cuda::Event end;
  };

  bool read_oldest();

  std::array<Lap, kLaps> laps_;
  size_t begun_ = 0;
  size_t read_ = 0;
  double seconds_ = 0;
};

}  // namespace berth
