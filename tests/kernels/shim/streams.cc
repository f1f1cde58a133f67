// The stand-in's streams, events, graphs and profiler ranges.

#include "tests/kernels/shim/streams.h"

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <utility>

struct ShimGraph {
  std::vector<std::function<bool()>> nodes;
  berth::test::GpuCounts counts;
};

struct ShimStream {
  std::unique_ptr<ShimGraph> capture;
  std::deque<std::function<bool()>> pending;
  uint64_t finished = 0;
  uint64_t drained = 0;  // How much was queued when the host last waited for all of it.

  uint64_t queued() const { return finished + pending.size(); }

  // Whether the first `count` pieces of work have now been done.
  bool advance(uint64_t count) {
    for (; finished < count; ++finished) {
      if (!pending.front()()) return false;
      pending.pop_front();
    }
    return true;
  }

  // Where a GPU would wait for ever, this fails.
  cudaError_t wait(uint64_t count) { return advance(count) ? cudaSuccess : cudaErrorNotReady; }
};

struct ShimEvent {
  ShimStream* stream = nullptr;
  uint64_t position = 0;
  // Null unless the event keeps time, and then empty until its stream has reached it.
  using Stamp = std::optional<std::chrono::steady_clock::time_point>;
  std::shared_ptr<Stamp> stamp;
};

namespace berth::test {
namespace {

thread_local int open_captures = 0;

cudaError_t host_wait(ShimStream& stream, uint64_t count) {
  if (is_capturing()) return cudaErrorStreamCaptureUnsupported;
  if (stream.finished < count) ++shim_counts().host_waits;
  if (count == stream.queued() && std::exchange(stream.drained, count) < count) {
    ++gpu_counts().drains;
  }
  return stream.wait(count);
}

}  // namespace

ShimCounts& shim_counts() {
  thread_local ShimCounts counts;
  return counts;
}

void count_in(ShimStream& stream, const GpuCounts& counts) {
  if (stream.capture) {
    stream.capture->counts += counts;
  } else {
    gpu_counts() += counts;
    gpu_counts().launches_outside_graphs += counts.launches;
  }
}

bool is_capturing() { return open_captures > 0; }

}  // namespace berth::test

using berth::test::shim_counts;

void shim_enqueue(cudaStream_t stream, std::function<bool()> work) {
  if (stream->capture) return stream->capture->nodes.push_back(std::move(work));
  stream->pending.push_back(std::move(work));
}

void shim_enqueue_launch(cudaStream_t stream, std::function<void()> work) {
  berth::test::count_in(*stream, {.launches = 1});
  if (berth::test::is_only_counting()) work = [] {};
  shim_enqueue(stream, [work = std::move(work)] {
    work();
    return true;
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/,
                                         int /*priority*/) {
  *stream = new ShimStream;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  shim_enqueue(stream, [recorded = *event] { return recorded.stream->advance(recorded.position); });
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::unique_ptr<ShimStream> owner(stream);
  return cudaStreamSynchronize(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return berth::test::host_wait(*stream, stream->queued());
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return stream->wait(stream->queued()); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new ShimEvent;
  if ((flags & cudaEventDisableTiming) == 0) (*event)->stamp = std::make_shared<ShimEvent::Stamp>();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;  // CUDA allows it; we have no use.
  if (event->stamp) {
    event->stamp = std::make_shared<ShimEvent::Stamp>();
    shim_enqueue(stream, [stamp = event->stamp] {
      *stamp = std::chrono::steady_clock::now();
      return true;
    });
  }
  event->stream = stream;
  event->position = stream->queued();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (event->stream == nullptr) return cudaSuccess;
  return berth::test::host_wait(*event->stream, event->position);
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (!start->stamp || !end->stamp || !start->stream || !end->stream) return cudaErrorInvalidValue;
  if (!*start->stamp || !*end->stamp) return cudaErrorNotReady;
  *milliseconds = std::chrono::duration<float, std::milli>(**end->stamp - **start->stamp).count();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream->capture) return cudaErrorIllegalState;
  stream->capture = std::make_unique<ShimGraph>();
  ++berth::test::open_captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (!stream->capture) return cudaErrorIllegalState;
  *graph = stream->capture.release();
  --berth::test::open_captures;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = new ShimGraph(*graph);
  ++shim_counts().graphs_made;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const std::function<bool()>& node : executable->nodes) shim_enqueue(stream, node);
  ++shim_counts().graphs_launched;
  berth::test::gpu_counts() += executable->counts;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(executable);
}

int nvtxRangePushA(const char* name) {
  shim_counts().open_ranges.emplace_back(name);
  return 0;
}

int nvtxRangePop() {
  if (shim_counts().open_ranges.empty()) return -1;
  shim_counts().open_ranges.pop_back();
  return 0;
}
