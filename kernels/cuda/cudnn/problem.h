#pragma once

// Attention's forward pass in cuDNN's terms, with none of its types.

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>

#include "common/units.h"
#include "kernels/backend.h"
#include "kernels/tensor.h"

namespace berth::cuda {

// The tensors whose rows are packed.
enum Packed { kPackedQ, kPackedK, kPackedV, kPackedOut, kPackedCount };

template <typename T>
using ForEachPacked = std::array<T, kPackedCount>;

// All that a plan depends on. It serves any batch of up to `slots` examples of up to `length` rows.
struct CudnnProblem {
  DType compute_dtype = DType::kBF16;
  bool causal = false;
  int64_t slots = 0;
  int64_t length = 0;
  int64_t heads = 0;
  int64_t head_size = 0;
  ForEachPacked<int64_t> strides = {};

  auto operator<=>(const CudnnProblem&) const = default;

  int64_t statistics() const { return slots * heads * length; }

  // What the plan may ask for: a little more than cuDNN does, as scripts/cudnn-check shows.
  int64_t workspace_bytes() const { return 64 * kKiB + slots * 2 * kKiB; }
};

// The device memory that a plan needs besides the packed tensors.
class CudnnScratch {
 public:
  // With no `memory`, only bytes() means anything.
  explicit CudnnScratch(const CudnnProblem& problem, std::byte* memory = nullptr) {
    const auto carve = [&]<typename T>(T*& part, int64_t count) {
      if (memory != nullptr) part = reinterpret_cast<T*>(memory + bytes_);
      bytes_ += round_up(count * sizeof(T), kArenaAlignment);
    };
    for (int64_t*& table : offsets) carve(table, problem.slots + 1);
    carve(query_counts, problem.slots);
    carve(key_counts, problem.slots);
    carve(statistics, problem.statistics());
    carve(workspace, problem.workspace_bytes());
  }

  int64_t bytes() const { return bytes_; }

  // Where each slot begins, and the last ends, in elements. A spare slot has no rows.
  ForEachPacked<int64_t*> offsets = {};
  int32_t* query_counts = nullptr;
  int32_t* key_counts = nullptr;
  // log_sum_exp as [slots, heads, length], the one layout that cuDNN has on every GPU.
  float* statistics = nullptr;
  std::byte* workspace = nullptr;

 private:
  int64_t bytes_ = 0;
};

}  // namespace berth::cuda
