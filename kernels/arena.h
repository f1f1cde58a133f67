#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "kernels/tensor.h"

namespace berth {

// One device's memory, handed out as a stack. A stack cannot fragment, so its peak is a function
// of the sizes asked for and grows with each of them.
class Arena {
 public:
  // An arena that only counts: it has no limit, and hands out null pointers.
  Arena() = default;
  // Borrows `memory`, which is aligned to kArenaAlignment.
  Arena(std::byte* memory, int64_t capacity) : memory_(memory), capacity_(capacity) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // The memory is not cleared, and lasts until the innermost open ArenaScope closes. Running out
  // means that the plan was wrong, and throws kInternal.
  std::byte* allocate(int64_t bytes);
  Tensor tensor(DType dtype, int64_t rows, int64_t cols);
  Tensor like(const Tensor& other) { return tensor(other.dtype, other.rows, other.cols); }

  int64_t used_bytes() const { return used_; }
  int64_t peak_bytes() const { return peak_; }
  void forget_peak() { peak_ = used_; }

 private:
  friend class ArenaScope;

  std::byte* memory_ = nullptr;
  int64_t capacity_ = std::numeric_limits<int64_t>::max();
  int64_t used_ = 0;
  int64_t peak_ = 0;
};

// Frees, when it closes, all that the arena has handed out since it opened.
class ArenaScope {
 public:
  explicit ArenaScope(Arena& arena) : arena_(arena), used_before_(arena.used_) {}
  ArenaScope(const ArenaScope&) = delete;
  ArenaScope& operator=(const ArenaScope&) = delete;
  ~ArenaScope() { arena_.used_ = used_before_; }

 private:
  Arena& arena_;
  int64_t used_before_;
};

}  // namespace berth
