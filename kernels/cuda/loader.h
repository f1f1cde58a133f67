#pragma once

// The way in to the CUDA back end, which is a module loaded on first use so that the same berth
// starts on machines with no driver and no CUDA libraries.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernels/backend.h"

namespace berth {

struct Gpu {
  int index = 0;
  std::string name;
  int compute_capability = 0;  // 90 for sm90.
  int64_t total_bytes = 0;
  int64_t free_bytes = 0;  // With a warm back end of our own on the GPU.
  int64_t own_bytes = 0;   // What that takes, for its context, kernels and libraries.
  std::string uuid;        // 16 bytes that, unlike the index, are the same for every process.
  bool mute = false;       // It crashed or hung when it was to be measured.
};

struct FoundGpus {
  std::vector<Gpu> gpus;
  std::string why_none;  // When there are none: no module, no library, no driver or no GPU.
};

// Makes no context, so their free_bytes and own_bytes are left at zero. Does not throw.
FoundGpus find_cuda_gpus();

struct GpuMemory {
  int64_t free_bytes = 0;
  int64_t own_bytes = 0;
};

// Leaves a context on the GPU, so it is for a process that is about to end.
GpuMemory measure_cuda_memory(int index);

// Throws kSystem with the reason if the module or the GPU is not there.
std::unique_ptr<Backend> open_cuda_backend(int index, FastPaths paths = {});

}  // namespace berth
