// Has the real cuDNN compile berth's attention plans for GPUs that are not there, and compares the
// workspaces that they ask for with those that berth plans. scripts/cudnn-check runs it.

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <string>
#include <vector>

#include "kernels/cuda/attention_paths.h"
#include "kernels/cuda/cudnn/module.h"
#include "kernels/precision.h"

namespace berth::test {
namespace {

struct AbsentGpu {
  const char* name;
  int compute_capability;
  int multiprocessors;
  int shared_kib;
  int threads;  // Of a multiprocessor.
};

constexpr AbsentGpu kGpus[] = {{"A100", 80, 108, 163, 2048},
                               {"A10G", 86, 80, 99, 1536},
                               {"RTX 4090", 89, 128, 99, 1536},
                               {"H100", 90, 132, 227, 2048}};

// cuDNN does not document this format.
std::string json_of(const AbsentGpu& gpu) {
  return fmt::format(
      R"({{"deviceName": "{}", "deviceVer": {}, "multiProcessorCount": {},
           "maxSharedMemoryPerBlockOptin": {}, "maxThreadsPerSM": {}, "driverVer": 13000,
           "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
           "totalGlobalMem": 24000000000, "l2CacheSize": 41943040, "warpSize": 32,
           "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "maxCtasPerSM": 16,
           "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024,
           "maxThreadsPerBlock": 1024, "smClockRateKHz": 1500000, "memClockRateKHz": 1500000,
           "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64]}})",
      gpu.name, gpu.compute_capability * 10, gpu.multiprocessors, gpu.shared_kib * kKiB,
      gpu.threads);
}

struct Batch {
  DType compute_dtype;
  int32_t heads;
  int64_t head_size;
  int64_t examples;
  int32_t length;
  bool causal;
};

// The corners of the buckets, with each type, head size and mask.
constexpr Batch kBatches[] = {{DType::kBF16, 12, 64, 32, 512, false},
                              {DType::kBF16, 12, 64, 8, 1024, true},
                              {DType::kF16, 2, 32, 512, 512, false},
                              {DType::kBF16, 2, 64, 1, 2048, true},
                              {DType::kF16, 1, 64, 1, 257, false}};

// With q, k and v side by side in one matrix, as in a model.
Attention op_for(const Batch& batch) {
  const int64_t rows = batch.examples * batch.length;
  const int64_t width = batch.heads * batch.head_size;
  const Tensor whole{nullptr, batch.compute_dtype, rows, width, width};
  const Tensor third{nullptr, batch.compute_dtype, rows, width, 3 * width};
  const Tensor offsets{nullptr, DType::kI32, 1, batch.examples + 1, batch.examples + 1};
  return {.out = whole,
          .q = third,
          .k = third,
          .v = third,
          .query_offsets = offsets,
          .key_offsets = offsets,
          .heads = batch.heads,
          .longest = batch.length,
          .causal = batch.causal};
}

bool builds_within_plan(cuda::Cudnn& cudnn, const cuda::CudnnProblem& problem) {
  fmt::print("{} {:3} x {:4}, {:2} heads of {:3}{:8} ", precision_of(problem.compute_dtype).name,
             problem.slots, problem.length, problem.heads, problem.head_size,
             problem.causal ? ", causal" : "");
  try {
    const int64_t wanted = cudnn.build(problem)->workspace_bytes();
    const bool within = wanted <= problem.workspace_bytes();
    fmt::print("wants {:9} of {:9} bytes{}\n", wanted, problem.workspace_bytes(),
               within ? "" : ": TOO MUCH");
    return within;
  } catch (const std::exception& error) {
    fmt::print("DECLINED: {}\n", error.what());
    return false;
  }
}

// Of the GPUs with those compute capabilities, or of all.
bool check_gpus(const std::vector<std::string>& chosen) {
  const CudnnModule& module = load_cudnn();
  int plans = 0;
  int failures = 0;
  for (const AbsentGpu& gpu : kGpus) {
    const int capability = gpu.compute_capability;
    if (!chosen.empty() && std::ranges::count(chosen, std::to_string(capability)) == 0) continue;
    fmt::print("sm{} ({}), cuDNN {}\n", capability, gpu.name, module.version());
    const auto cudnn = module.open_absent(capability, json_of(gpu));
    const DeviceTraits traits{.kind = DeviceKind::kCuda, .compute_capability = capability};
    for (const Batch& batch : kBatches) {
      ++plans;
      failures += !builds_within_plan(*cudnn, cuda::cudnn_problem(op_for(batch), traits).value());
    }
  }
  fmt::print("{} of {} plans were built within their workspace\n", plans - failures, plans);
  return plans > 0 && failures == 0;
}

}  // namespace
}  // namespace berth::test

int main(int argc, char** argv) {
  try {
    return berth::test::check_gpus({argv + 1, argv + argc}) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
