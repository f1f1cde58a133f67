#pragma once

// libberth_cudnn.so, which is all of berth that links cuDNN. The CUDA back end works without it.

#include <cstdint>
#include <memory>
#include <string>

#include "kernels/cuda/cudnn/problem.h"

namespace berth::cuda {

class CudnnPlan {
 public:
  virtual ~CudnnPlan() = default;

  virtual int64_t workspace_bytes() const = 0;

  // Only queues work.
  virtual void enqueue(const ForEachPacked<std::byte*>& values, const CudnnScratch& scratch,
                       void* stream) = 0;
};

// cuDNN on one GPU. It must outlive its plans.
class Cudnn {
 public:
  virtual ~Cudnn() = default;

  // Compiles kernels, for about a second. Throws, with cuDNN's reason, if it declines.
  virtual std::unique_ptr<CudnnPlan> build(const CudnnProblem& problem) = 0;
};

}  // namespace berth::cuda

namespace berth {

struct CudnnModule {
  int64_t (*version)();  // 92501 for 9.25.1.
  // For the current GPU. Throws kSystem if cuDNN cannot start.
  std::unique_ptr<cuda::Cudnn> (*open)();
  // For a GPU that is not there, described in cuDNN's JSON. Its plans cannot be run.
  std::unique_ptr<cuda::Cudnn> (*open_absent)(int compute_capability, const std::string& json);
};

// Throws kSystem with the reason if the module or cuDNN is missing, or cuDNN is too old.
const CudnnModule& load_cudnn();

}  // namespace berth
