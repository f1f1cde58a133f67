#pragma once

// What the shim counts, and its mode in which it does nothing else.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace berth::test {

// What a rank has asked of its GPU. No count depends on timing, or on whether the shim computes.
struct GpuCounts {
  // Kernels, memsets, copies within the GPU and products, a product being one. Those in a graph
  // count at each replay.
  int64_t launches = 0;
  int64_t launches_outside_graphs = 0;
  // The host's waits for all that a stream holds, after which the GPU is idle. Waiting again, with
  // nothing added, is not one; nor is a wait that leaves the GPU later work.
  int64_t drains = 0;
  // Between the host and the GPU, either way.
  int64_t copies = 0;
  int64_t copied_bytes = 0;
  // Work::memory_bytes. The shim sees no ops, so their part is left to a CountingBackend.
  int64_t memory_bytes = 0;
  int64_t update_bytes = 0;  // Those of them that the optimizer and the norm move.
  int64_t collectives = 0;
  // By this rank, in a ring of n: (n - 1) / n of the whole tensor, and twice that in an all-reduce.
  // A broadcast sends all of it.
  int64_t sent_bytes = 0;
  // Those of them that start after the backward pass's last product, so that nothing can hide them.
  // A CountingBackend counts these too.
  int64_t late_bytes = 0;

  GpuCounts& operator+=(const GpuCounts& other);
  GpuCounts operator-(const GpuCounts& other) const;
};

struct NamedCount {
  std::string_view name;
  int64_t GpuCounts::* count;
};

inline constexpr std::array<NamedCount, 10> kGpuCounts = {
    {{"launches", &GpuCounts::launches},
     {"launches_outside_graphs", &GpuCounts::launches_outside_graphs},
     {"drains", &GpuCounts::drains},
     {"copies", &GpuCounts::copies},
     {"copied_bytes", &GpuCounts::copied_bytes},
     {"memory_bytes", &GpuCounts::memory_bytes},
     {"update_bytes", &GpuCounts::update_bytes},
     {"collectives", &GpuCounts::collectives},
     {"sent_bytes", &GpuCounts::sent_bytes},
     {"late_bytes", &GpuCounts::late_bytes}}};

// The calling thread's, so far.
GpuCounts& gpu_counts();

// While one of these exists, what this thread launches is checked and counted but not run, and what
// it allocates on the GPU, or pins in bulk, is unbacked: addresses that it is a fault to touch. A
// copy or a collective leaves such memory alone, and a copy from it gives zeros, so every loss and
// norm is 0. Memory from before works as ever, which is how the ranks still exchange the host's
// bytes.
class OnlyCounting {
 public:
  OnlyCounting();
  ~OnlyCounting();
  OnlyCounting(const OnlyCounting&) = delete;
  OnlyCounting& operator=(const OnlyCounting&) = delete;
};

// For the stand-ins.

bool is_only_counting();
// Null if there are not so many addresses.
void* allocate_unbacked(size_t bytes);
// Returns false, and does nothing, unless `memory` came from allocate_unbacked.
bool free_unbacked(void* memory);
bool is_unbacked(const void* address);

}  // namespace berth::test
