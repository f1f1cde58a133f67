#include "kernels/arena.h"

#include <algorithm>

#include "common/error.h"
#include "common/units.h"
#include "kernels/backend.h"

namespace berth {

std::byte* Arena::allocate(int64_t bytes) {
  const int64_t padded = round_up(bytes, kArenaAlignment);
  if (padded > capacity_ - used_) {
    fail(ErrorKind::kInternal, "the plan was wrong: {} more bytes are needed with {} of {} in use",
         padded, used_, capacity_);
  }
  std::byte* block = memory_ == nullptr ? nullptr : memory_ + used_;
  used_ += padded;
  peak_ = std::max(peak_, used_);
  return block;
}

Tensor Arena::tensor(DType dtype, int64_t rows, int64_t cols) {
  return {allocate(rows * cols * size_of(dtype)), dtype, rows, cols, cols};
}

}  // namespace berth
