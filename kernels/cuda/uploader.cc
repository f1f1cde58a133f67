#include "kernels/cuda/uploader.h"

#include <algorithm>
#include <cstring>

namespace berth::cuda {

Uploader::Uploader(cudaStream_t stream) : stream_(stream) {
  void* ring = nullptr;
  check(cudaMallocHost(&ring, kSegments * kSegmentBytes), "pinning host memory");
  ring_.reset(ring);
  for (auto& owner : copied_) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
    owner.reset(event);
  }
}

void Uploader::upload(std::byte* device, const std::byte* host, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    if (filled_ == kSegmentBytes) next_segment();
    const int64_t count = std::min(bytes - done, kSegmentBytes - filled_);
    std::byte* pinned = static_cast<std::byte*>(ring_.get()) + segment_ * kSegmentBytes + filled_;
    std::memcpy(pinned, host + done, count);
    check(cudaMemcpyAsync(device + done, pinned, count, cudaMemcpyHostToDevice, stream_),
          "copying to the card");
    filled_ += round_up(count, 256);
    done += count;
  }
}

void Uploader::next_segment() {
  check(cudaEventRecord(copied_[segment_].get(), stream_), "copying to the card");
  segment_ = (segment_ + 1) % kSegments;
  filled_ = 0;
  // An event that was never recorded counts as complete.
  check(cudaEventSynchronize(copied_[segment_].get()), "waiting for the card");
}

}  // namespace berth::cuda
