#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "kernels/cuda/queue.h"
#include "kernels/cuda/runtime.h"
#include "kernels/ops.h"

namespace berth::cuda {

// Turns runs of ops that keep coming back into CUDA graphs, which cost one launch each.
//
// An op is a value that says all there is to know about its work, addresses included, so a run
// that equals an earlier one may replay it: nothing has to declare what is repeatable. A run is
// captured when it comes for the second time, by which time the libraries have loaded its kernels.
// Once the graphs hold kMostOpsInGraphs ops, new runs are launched op by op.
class GraphCache {
 public:
  using Enqueue = std::function<void(const Op&, std::byte* scratch)>;

  // A shorter run saves too little.
  static constexpr size_t kFewestOps = 6;

  // `enqueue` puts one op in the queue's stream, and does nothing that a capture forbids.
  GraphCache(WorkQueue& queue, Enqueue enqueue) : queue_(queue), enqueue_(std::move(enqueue)) {}

  // Adds to the current run, of which nothing reaches the stream until flush().
  void hold(const Op& op, std::byte* scratch) { held_.push_back({op, scratch}); }
  void flush();
  // Each run that has no graph yet is launched op by op once more before it is captured.
  void forget_uncaptured();

 private:
  struct Held {
    Op op;
    std::byte* scratch = nullptr;

    bool operator==(const Held& other) const;
  };
  using Run = std::vector<Held>;
  using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
  struct Graph {
    Run run;
    Executable executable;
  };

  // Null if the run is to be launched op by op.
  cudaGraphExec_t graph_for(const Run& run);
  bool has_room_for(const Run& run) const;
  bool comes_again(const Run& run);
  Executable capture(const Run& run) const;

  WorkQueue& queue_;
  Enqueue enqueue_;
  Run held_;
  std::vector<Graph> graphs_;
  int64_t ops_in_graphs_ = 0;
  std::deque<Run> seen_once_;  // The latest, up to as many ops as the graphs may hold.
  int64_t ops_seen_once_ = 0;
};

}  // namespace berth::cuda
