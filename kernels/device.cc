#include "kernels/device.h"

#include <algorithm>

#include "common/error.h"

namespace berth {

Device::Device(Backend& backend, int64_t arena_bytes)
    : traits_(backend.traits()),
      backend_(&backend),
      arena_(backend.allocate(arena_bytes), arena_bytes) {}

void Device::run(const Op& op) {
  check_op(op, traits_.kind);
  const ArenaScope scope(arena_);
  const int64_t bytes = scratch_bytes(op, traits_);
  std::byte* scratch = arena_.allocate(bytes);
  if (is_dry()) {
    count_op(op, work_);
    work_.largest_scratch_bytes = std::max(work_.largest_scratch_bytes, bytes);
  } else {
    backend_->run(op, scratch);
  }
}

void Device::upload(Tensor to, const void* host) {
  if (!to.contiguous()) fail(ErrorKind::kInternal, "upload to a strided tensor");
  if (!is_dry()) backend_->upload(to, host);
}

void Device::download(void* host, Tensor from) {
  if (!from.contiguous()) fail(ErrorKind::kInternal, "download from a strided tensor");
  if (!is_dry()) backend_->download(host, from);
}

}  // namespace berth
