#include "kernels/cuda/backend.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/error.h"
#include "common/host.h"
#include "common/units.h"
#include "kernels/cuda/attender.h"
#include "kernels/cuda/bodies.h"
#include "kernels/cuda/downloader.h"
#include "kernels/cuda/graphs.h"
#include "kernels/cuda/matmul.h"
#include "kernels/cuda/queue.h"
#include "kernels/cuda/reserve.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/scratch.h"
#include "kernels/cuda/toolkit.h"
#include "kernels/cuda/uploader.h"
#include "kernels/precision.h"

namespace berth::cuda {
namespace {

// CUDA does not say whose the used memory is. Beyond this much, it is taken to be another
// program's.
constexpr int64_t kMostOwnBytes = kGiB;

// By Phase.
constexpr std::array kPhaseNames = {"", "forward", "head", "backward", "update"};

Gpu describe_gpu(int index) {
  cudaDeviceProp properties = {};
  check(cudaGetDeviceProperties(&properties, index), "looking at a card");
  return {.index = index,
          .name = properties.name,
          .compute_capability = properties.major * 10 + properties.minor,
          .total_bytes = static_cast<int64_t>(properties.totalGlobalMem),
          .uuid = {properties.uuid.bytes, sizeof properties.uuid.bytes}};
}

class CudaBackend final : public Backend {
 public:
  // The GPU is current.
  CudaBackend(const Gpu& gpu, FastPaths paths)
      : gpu_(gpu.index),
        traits_{.kind = DeviceKind::kCuda,
                .compute_capability = gpu.compute_capability,
                .paths = paths},
        uploader_(queue_),
        downloader_(queue_),
        side_downloader_(side_queue_),
        graphs_(queue_, [this](const Op& op, std::byte* scratch) { launch_op(op, scratch); }),
        multiplier_(matmul_workspace_bytes(traits_)),
        attender_(traits_) {
    load_kernels();
    warm_up_matmul();
  }

  ~CudaBackend() override {
    cudaSetDevice(gpu_);
    for (const Lane lane : {Lane::kOps, Lane::kUploads, Lane::kDownloads}) {
      cudaStreamSynchronize(stream_of(lane));
    }
    if (phase_ != Phase::kNone) nvtxRangePop();
  }

  DeviceTraits traits() const override { return traits_; }

  std::byte* allocate(int64_t bytes) override {
    make_current();
    const int64_t free = free_bytes();
    void* memory = nullptr;
    const cudaError_t status =
        bytes > free - kSpareBytes ? cudaErrorMemoryAllocation : cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      fail(ErrorKind::kDoesNotFit,
           "cuda:{} has {} MiB free, but the job needs {} MiB and {} MiB to spare: is another "
           "program using the card?",
           gpu_, free / kMiB, ceil_div(bytes, kMiB), kSpareBytes / kMiB);
    }
    check(status, "allocating the arena");
    return static_cast<std::byte*>(allocations_.emplace_back(memory).get());
  }

  // Linux kills a process that takes too much, and so gives CUDA no chance to refuse.
  std::byte* pin(int64_t bytes) override {
    make_current();
    const int64_t free = measure_host().memory_bytes;
    void* memory = nullptr;
    const cudaError_t status =
        bytes > free ? cudaErrorMemoryAllocation : cudaMallocHost(&memory, bytes);
    // A system that caps pinned memory may answer with any error, such as an invalid argument.
    if (status != cudaSuccess) {
      fail(
          ErrorKind::kDoesNotFit,
          "{} the {} of an offloaded optimizer, with {} free ({}); `offload_optimizer: false` pins "
          "none",
          kCannotPin, format_bytes(bytes), format_bytes(std::max<int64_t>(free, 0)),
          cudaGetErrorString(status));
    }
    return static_cast<std::byte*>(pinned_.emplace_back(memory).get());
  }

  void upload(Tensor to, const void* host) override {
    flush();
    uploader_.upload(to.data, static_cast<const std::byte*>(host), to.bytes());
  }

  void download(void* host, Tensor from) override {
    flush();
    downloader_.download(static_cast<std::byte*>(host), from.data, from.bytes());
  }

  void download_aside(void* host, Tensor from) override {
    make_current();
    side_downloader_.download(static_cast<std::byte*>(host), from.data, from.bytes());
  }

  void copy(Tensor to, Tensor from) override {
    flush();
    check(cudaMemcpyAsync(to.data, from.data, from.bytes(), cudaMemcpyDeviceToDevice,
                          queue_.stream()),
          "copying on the card");
    queue_.count(1);
  }

  void transfer(Lane lane, Tensor to, Tensor from) override {
    make_current();
    const cudaMemcpyKind kind =
        lane == Lane::kUploads ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    check(cudaMemcpyAsync(to.data, from.data, from.bytes(), kind, stream_of(lane)),
          "copying offloaded state");
    queue_.count(1);
  }

  // A wait is for what the event held when the wait was asked for, so one event serves them all.
  void order(Lane later, Lane earlier) override {
    flush();
    check(cudaEventRecord(lane_reached_.get(), stream_of(earlier)), "ordering streams");
    check(cudaStreamWaitEvent(stream_of(later), lane_reached_.get(), 0), "ordering streams");
    queue_.count(1);
  }

  void run(const Op& op, std::byte* scratch) override {
    if (multiplier_.forget_if_full()) graphs_.forget_uncaptured();
    if (traits_.paths.graphs && (phase_ == Phase::kForward || phase_ == Phase::kBackward)) {
      return graphs_.hold(op, scratch);
    }
    make_current();
    launch_op(op, scratch);
    queue_.count(1);
  }

  void enter(Phase phase) override {
    flush();
    if (phase_ != Phase::kNone) nvtxRangePop();
    if (phase != Phase::kNone) nvtxRangePushA(kPhaseNames[static_cast<int>(phase)]);
    phase_ = phase;
  }

  void* stream() override {
    flush();
    queue_.count(1);  // For what the caller is about to add.
    return queue_.stream();
  }

  void wait() override {
    flush();
    queue_.drain();
  }

  void set_watch(const PeerWatch& watch) override { queue_.set_watch(watch); }

 private:
  // The current GPU is a property of the thread, and any thread may call. NCCL goes by it too.
  void make_current() const { check(cudaSetDevice(gpu_), "selecting the card"); }

  cudaStream_t stream_of(Lane lane) const {
    if (lane == Lane::kOps) return queue_.stream();
    return (lane == Lane::kUploads ? uploads_ : downloads_).get();
  }

  void flush() {
    make_current();
    graphs_.flush();
  }

  // cuBLASLt brings most of its code onto the GPU with its first product of each kind.
  void warm_up_matmul() {
    constexpr int64_t kSide = 16;
    constexpr int64_t kOperandBytes = kSide * kSide * size_of(DType::kF32);
    const DeviceMemory memory =
        allocate_on_gpu(2 * kOperandBytes + matmul_workspace_bytes(traits_), "warming up");
    auto* data = static_cast<std::byte*>(memory.get());
    const Tensor product{data + kOperandBytes, DType::kF32, kSide, kSide, kSide};
    for (const DType dtype : {DType::kF32, best_precision(traits_.compute_capability)}) {
      const Tensor zeros{data, dtype, kSide, kSide, kSide};
      launch_op(Zero{zeros}, nullptr);
      launch_op(Matmul{.c = product, .a = zeros, .b = zeros, .transpose_b = true},
                data + 2 * kOperandBytes);
    }
    queue_.drain();
  }

  void launch_op(const Op& op, std::byte* scratch) {
    const Call call{queue_.stream(), scratch, traits_};
    std::visit([&](const auto& body) { dispatch(body, call); }, op);
  }

  void dispatch(const Matmul& op, Call call) { multiplier_.enqueue(op, call); }
  void dispatch(const Attention& op, Call call) { attender_.enqueue(op, call); }
  static void dispatch(const AttentionBackward& op, Call call) { Attender::enqueue(op, call); }
  template <typename Other>
  void dispatch(const Other& op, Call call) {
    enqueue(op, call);
  }

  int gpu_;
  DeviceTraits traits_;
  Phase phase_ = Phase::kNone;
  WorkQueue queue_;
  WorkQueue side_queue_;  // Never watched, since it holds no collective.
  // The host never waits for these two, but only for ops that do.
  Stream uploads_ = create_stream(StreamPriority::kNormal);
  Stream downloads_ = create_stream(StreamPriority::kNormal);
  Event lane_reached_ = create_event();
  Uploader uploader_;
  Downloader downloader_;
  Downloader side_downloader_;
  GraphCache graphs_;
  Multiplier multiplier_;
  Attender attender_;
  std::vector<DeviceMemory> allocations_;
  std::vector<PinnedMemory> pinned_;
};

}  // namespace

FoundGpus find_gpus() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for cards");
  FoundGpus found;
  std::string why_none = "the driver shows no card";
  for (int index = 0; index < count; ++index) {
    const Gpu gpu = describe_gpu(index);
    if (gpu.compute_capability < oldest_capability(CUDART_VERSION)) {
      why_none = why_unsupported(gpu.name, gpu.compute_capability, CUDART_VERSION);
      continue;
    }
    found.gpus.push_back(gpu);
  }
  if (found.gpus.empty()) found.why_none = why_none;
  return found;
}

GpuMemory measure_memory(int index) {
  if (cudaSetDevice(index) != cudaSuccess) return {};
  const Gpu gpu = describe_gpu(index);
  int64_t free = 0;
  try {
    // cuDNN has yet to prove itself. What it loads is in kLateLoadingBytes.
    const CudaBackend warm(gpu, {.cudnn_attention = false});
    free = free_bytes();
  } catch (const Error&) {
    free = free_bytes();  // Whoever opens the GPU will learn what is wrong with it.
  }
  return {free, free == 0 ? 0 : std::min(gpu.total_bytes - free, kMostOwnBytes)};
}

std::unique_ptr<Backend> open_backend(int index, FastPaths paths) {
  check(cudaSetDevice(index), fmt::format("opening cuda:{}", index).c_str());
  return std::make_unique<CudaBackend>(describe_gpu(index), paths);
}

}  // namespace berth::cuda
