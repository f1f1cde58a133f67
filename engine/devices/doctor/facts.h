#pragma once

// What `berth doctor` finds on a machine. diagnosis.h judges it.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/host.h"
#include "engine/devices/doctor/driver.h"
#include "engine/devices/doctor/rdma.h"
#include "engine/devices/self_check/proof.h"
#include "kernels/cuda/libraries.h"

namespace berth {

// A GPU that the CUDA back end takes.
struct TriedGpu {
  Gpu gpu;
  GpuProof proof;
};

struct MachineFacts {
  HostResources host;
  std::string instruction_set;
  TrialResult cpu;
  TrialResult gloo;
  int64_t shared_memory_bytes = 0;  // Of /dev/shm. Zero if there is none.
  int64_t shared_memory_free = 0;

  int gpus_on_bus = 0;                         // NVIDIA's, with or without a driver.
  std::optional<std::string> visible_devices;  // CUDA_VISIBLE_DEVICES.
  Driver driver;

  CudaLibraries libraries;
  CudaLibrary nccl;
  FastPaths wanted_paths;

  // The rest is looked for only if the driver shows a GPU.
  std::map<int, TriedGpu> tried_gpus;  // By index.
  std::string why_no_gpus;
  std::optional<TrialResult> nccl_sum;  // Over the GPUs that have passed, if any has.
  RdmaFacts rdma;
};

// Takes some seconds, and leaves no context behind. Throws only for a bad environment variable.
MachineFacts gather_facts();

}  // namespace berth
