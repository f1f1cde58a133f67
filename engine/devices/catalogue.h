#pragma once

// What is known of hardware without measuring it.

#include <cstdint>
#include <span>
#include <string_view>

#include "berth/v1/plan.pb.h"

namespace berth {

// A GPU that can be planned for without being here. Its rates are the maker's peaks.
struct KnownGpu {
  std::string_view name;
  std::string_view product;  // A word of the name that CUDA gives it.
  int compute_capability;
  int64_t mebibytes;  // The least that CUDA has been reported to show, before any context.
  double fp32_teraflops;
  double half_teraflops;
  double memory_gigabytes_per_second;
  double link_gigabytes_per_second;  // Both directions together.
  double bus_gigabytes_per_second;   // Likewise, to its host.
  double sustained;                  // The share of the peak that large products keep up.
};

// Smallest first.
std::span<const KnownGpu> known_gpus();

// Named GPUs are taken to sit in machines of so many.
inline constexpr int kGpusPerNode = 8;

// And a machine to have this many times its GPUs' memory free. Rented ones have about that or more.
inline constexpr int kHostMemoryOverGpus = 2;

// The whole GPU, as the only device of a job.
v1::Device device_of_gpu(const KnownGpu& gpu);
// Whether a GPU is such a one, and so is not here.
inline bool is_only_named(const v1::Device& gpu) { return gpu.name() == gpu.card(); }
// Whether a device is one of the GPUs that CUDA shows.
inline bool is_present_gpu(const v1::Device& device) { return device.name().starts_with("cuda:"); }
// Fills imagined machines with named GPUs, in order, and gives each its machine's memory.
void seat_in_machines(std::span<v1::Device* const> named);

// A CPU rank's rates, from those of one core.
v1::Rates on_threads(v1::Rates core, int threads);

// For a typical CPU, or for the known GPU that is most like this one.
v1::Rates tabled_rates(const v1::Device& device);

// The device's own rates, with the table's for any that it lacks.
v1::Rates rates_of(const v1::Device& device);

// The most FLOPs a second, in 16 bits or in fp32: the maker's figure for a known GPU, and for any
// other device what its large products sustain.
double peak_flops_of(const v1::Device& device, bool half);

}  // namespace berth
