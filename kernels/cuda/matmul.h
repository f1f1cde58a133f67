#pragma once

#include <cublasLt.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "kernels/cuda/bodies.h"
#include "kernels/cuda/runtime.h"
#include "kernels/ops.h"

namespace berth::cuda {

// Matmul on cuBLASLt, with fp32 sums and no TF32. The algorithm is the first choice of the
// library's heuristic, which depends on the problem and the GPU and never on a timing.
class Multiplier {
 public:
  // For the current GPU. Every call's scratch has `workspace_bytes`.
  explicit Multiplier(int64_t workspace_bytes);

  // Asks the heuristic about a product that it does not remember. That must not be in a graph's
  // capture, where CUDA 13.3's has been reported to fail.
  void enqueue(const Matmul& op, Call call);
  // Forgets all products if there are too many, and returns whether it did.
  bool forget_if_full();

 private:
  class Problem;

  // False, having done nothing, if the library has no algorithm for `op`.
  bool try_enqueue(const Matmul& op, Call call);
  std::optional<cublasLtMatmulAlgo_t> choose_algorithm(const Matmul& op, const Problem& problem);

  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  uint64_t workspace_bytes_;
  std::map<std::vector<int64_t>, std::optional<cublasLtMatmulAlgo_t>> algorithms_;
};

}  // namespace berth::cuda
