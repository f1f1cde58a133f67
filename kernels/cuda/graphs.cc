#include "kernels/cuda/graphs.h"

#include <algorithm>
#include <concepts>
#include <utility>

#include "kernels/cuda/reserve.h"

namespace berth::cuda {

// Ops that cannot be compared never count as repeated.
bool GraphCache::Held::operator==(const Held& other) const {
  const auto equals_other = [&]<typename Body>(const Body& body) {
    if constexpr (std::equality_comparable<Body>) {
      return body == std::get<Body>(other.op);
    } else {
      return false;
    }
  };
  return scratch == other.scratch && op.index() == other.op.index() && std::visit(equals_other, op);
}

void GraphCache::flush() {
  const Run run = std::exchange(held_, {});
  if (cudaGraphExec_t graph = graph_for(run)) {
    check(cudaGraphLaunch(graph, queue_.stream()), "launching a graph");
    return queue_.count(std::ssize(run));
  }
  for (const Held& held : run) {
    enqueue_(held.op, held.scratch);
    queue_.count(1);
  }
}

void GraphCache::forget_uncaptured() {
  seen_once_.clear();
  ops_seen_once_ = 0;
}

cudaGraphExec_t GraphCache::graph_for(const Run& run) {
  if (run.size() < kFewestOps) return nullptr;
  const auto known = std::ranges::find(graphs_, run, &Graph::run);
  if (known != graphs_.end()) return known->executable.get();
  if (!comes_again(run) || !has_room_for(run)) return nullptr;
  graphs_.push_back({run, capture(run)});
  ops_in_graphs_ += std::ssize(run);
  return graphs_.back().executable.get();
}

// What a graph takes is not documented, so the GPU is asked as well.
bool GraphCache::has_room_for(const Run& run) const {
  return ops_in_graphs_ + std::ssize(run) <= kMostOpsInGraphs && free_bytes() > kLateLoadingBytes;
}

bool GraphCache::comes_again(const Run& run) {
  if (std::ranges::find(seen_once_, run) != seen_once_.end()) return true;
  ops_seen_once_ += std::ssize(seen_once_.emplace_back(run));
  for (; ops_seen_once_ > kMostOpsInGraphs; seen_once_.pop_front()) {
    ops_seen_once_ -= std::ssize(seen_once_.front());
  }
  return false;
}

GraphCache::Executable GraphCache::capture(const Run& run) const {
  constexpr const char* kCapturing = "capturing a graph";
  using Captured = Owned<cudaGraph_t, cudaGraphDestroy>;
  cudaGraph_t graph = nullptr;
  // In this mode NCCL's threads may go on calling CUDA meanwhile.
  check(cudaStreamBeginCapture(queue_.stream(), cudaStreamCaptureModeThreadLocal), kCapturing);
  try {
    for (const Held& held : run) enqueue_(held.op, held.scratch);
  } catch (...) {
    cudaStreamEndCapture(queue_.stream(), &graph);
    const Captured discarded(graph);
    throw;
  }
  check(cudaStreamEndCapture(queue_.stream(), &graph), kCapturing);
  const Captured captured(graph);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiateWithFlags(&executable, graph, 0), kCapturing);
  return Executable(executable);
}

}  // namespace berth::cuda
