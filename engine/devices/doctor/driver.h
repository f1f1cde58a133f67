#pragma once

// What NVIDIA's driver says of itself and its GPUs. It is asked directly, since berth's CUDA
// module may be the very thing that does not work.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace berth {

// A process that holds memory on a GPU.
struct GpuUser {
  int pid = 0;
  std::string name;   // Empty if it is hidden, as those outside a container are.
  int64_t bytes = 0;  // Zero if that is.
};

// A whole GPU at one moment. NVML withholds some of this for a MIG slice or a virtual GPU.
struct GpuReading {
  std::optional<int64_t> total_bytes;
  std::optional<int64_t> used_bytes;
  std::optional<double> utilization;  // The share of the time in which some kernel ran.
  std::optional<double> celsius;
  std::optional<double> watts;
  std::vector<GpuUser> users;
};

struct DriverGpu {
  int index = 0;
  std::string name;
  int compute_capability = 0;
  std::vector<GpuUser> users;
};

struct Driver {
  std::string why_absent;  // Empty if libcuda was loaded.
  std::string path;
  int start_status = 0;  // What cuInit returned.
  int cuda_version = 0;  // The newest that it serves: 12090 for 12.9.
  std::vector<DriverGpu> gpus;
};

// These two make no context, and do not throw. `index` is CUDA's.
Driver ask_driver();
GpuReading read_gpu(int index);

}  // namespace berth
