#include <cuda_runtime.h>
#include <nccl.h>

#include <cstdlib>
#include <cstring>
#include <exception>
#include <thread>

#include "common/error.h"
#include "common/units.h"
#include "engine/comm/nccl/module.h"
#include "kernels/cuda/runtime.h"

namespace berth {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr std::chrono::microseconds kPollInterval{50};
constexpr milliseconds kFarewellTimeout{10'000};

// NCCL picks its protocol, and so its kernel and buffers, by size. The largest here is well into
// the range of the one that it keeps for all larger tensors.
constexpr int64_t kWarmUpBytes[] = {4, 64 * kKiB, kMiB, 8 * kMiB, 128 * kMiB};

void check_nccl(ncclResult_t result, const char* doing) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  // A peer's closed socket is reported as either of these.
  const bool peer_lost = result == ncclRemoteError || result == ncclSystemError;
  fail(peer_lost ? ErrorKind::kPeerLost : ErrorKind::kSystem, "NCCL failed while {}: {}. {}", doing,
       ncclGetErrorString(result), ncclGetLastError(nullptr));
}

ncclUniqueId share_unique_id(int rank, Rendezvous& rendezvous) {
  ncclUniqueId id = {};
  if (rank == 0) {
    check_nccl(ncclGetUniqueId(&id), "opening its port");
    rendezvous.put("nccl-id", std::string(id.internal, sizeof id.internal));
    return id;
  }
  const std::string bytes = rendezvous.get("nccl-id");
  if (bytes.size() != sizeof id.internal) {
    fail(ErrorKind::kInternal, "rank 0 sent an NCCL id of {} bytes", bytes.size());
  }
  std::memcpy(id.internal, bytes.data(), bytes.size());
  return id;
}

// NCCL runs in its non-blocking mode, and every wait is a poll with a deadline. all_reduce returns
// only when the card has finished it, so the back end never waits behind a collective that a dead
// peer has left hanging.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Backend& backend, int rank, int size, milliseconds timeout)
      : backend_(backend), rank_(rank), size_(size), timeout_(timeout) {}

  ~NcclCommunicator() override {
    if (comm_ == nullptr || std::uncaught_exceptions() > 0) return;
    // Aborting could cut off data that is still on its way to a slower rank.
    try {
      check_nccl(ncclCommFinalize(comm_.get()), "closing");
      wait("closing", std::min(timeout_, kFarewellTimeout), [] { return true; });
      ncclCommDestroy(comm_.release());
    } catch (const Error&) {
      comm_.reset();
    }
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void connect(Rendezvous& rendezvous) {
    // Connections take memory, which must happen now and not at their first use.
    setenv("NCCL_RUNTIME_CONNECT", "0", /*replace=*/0);
    current_stream();
    const ncclUniqueId id = share_unique_id(rank_, rendezvous);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t comm = nullptr;
    const ncclResult_t result = ncclCommInitRankConfig(&comm, size_, id, rank_, &config);
    comm_.reset(comm);
    check_nccl(result, "connecting the ranks");
    wait("connecting the ranks", timeout_, [] { return true; });
    warm_up();
  }

  void all_reduce(Tensor tensor) override {
    constexpr const char* kDoing = "summing over the ranks";
    if (comm_ == nullptr) fail(ErrorKind::kPeerLost, "the ranks have already lost each other");
    cudaStream_t stream = current_stream();
    try {
      check_nccl(ncclAllReduce(tensor.data, tensor.data, tensor.size(), ncclFloat32, ncclSum,
                               comm_.get(), stream),
                 kDoing);
      wait(kDoing, timeout_, [&] {
        const cudaError_t status = cudaStreamQuery(stream);
        if (status != cudaErrorNotReady) cuda::check(status, kDoing);
        return status == cudaSuccess;
      });
    } catch (const Error&) {
      comm_.reset();  // Ends NCCL's kernel, which would otherwise hold the stream for ever.
      throw;
    }
  }

 private:
  // Also makes the back end's card this thread's current one.
  cudaStream_t current_stream() { return static_cast<cudaStream_t>(backend_.stream()); }

  // Until NCCL reports success its kernel may not be in the stream, so `finished` is asked second.
  template <typename Finished>
  void wait(const char* doing, milliseconds timeout, Finished finished) {
    const Clock::time_point deadline = Clock::now() + timeout;
    while (true) {
      ncclResult_t state = ncclSuccess;
      check_nccl(ncclCommGetAsyncError(comm_.get(), &state), doing);
      check_nccl(state, doing);
      if (state == ncclSuccess && finished()) return;
      if (Clock::now() > deadline) {
        fail(ErrorKind::kPeerLost, "rank {} waited {} s for the others while {}", rank_,
             std::chrono::duration<double>(timeout).count(), doing);
      }
      std::this_thread::sleep_for(kPollInterval);
    }
  }

  void warm_up() {
    const int64_t largest = std::end(kWarmUpBytes)[-1];
    void* memory = nullptr;
    cuda::check(cudaMalloc(&memory, largest), "warming NCCL up");
    const cuda::DeviceMemory owner(memory);
    cuda::check(cudaMemsetAsync(memory, 0, largest, current_stream()), "warming NCCL up");
    for (const int64_t bytes : kWarmUpBytes) {
      const int64_t count = bytes / size_of(DType::kF32);
      all_reduce({static_cast<std::byte*>(memory), DType::kF32, 1, count, count});
    }
  }

  Backend& backend_;
  int rank_;
  int size_;
  milliseconds timeout_;
  cuda::Owned<ncclComm_t, ncclCommAbort> comm_;
};

std::unique_ptr<Communicator> connect_ranks(Backend& backend, int rank, int size,
                                            Rendezvous& rendezvous, milliseconds timeout) {
  auto communicator = std::make_unique<NcclCommunicator>(backend, rank, size, timeout);
  communicator->connect(rendezvous);
  return communicator;
}

}  // namespace
}  // namespace berth

const berth::NcclModule berth_nccl_module = {.connect = berth::connect_ranks};
