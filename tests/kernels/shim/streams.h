#pragma once

#include <string>
#include <vector>

#include "tests/kernels/shim/counting.h"

struct ShimStream;

namespace berth::test {

// What the calling thread has asked of the stand-in's streams, for tests to look at.
struct ShimCounts {
  int graphs_made = 0;
  int graphs_launched = 0;
  int host_waits = 0;  // For work that had not been done yet, whether asleep or polling.
  std::vector<std::string> open_ranges;  // Of NVTX.
};
ShimCounts& shim_counts();

// Adds to gpu_counts(): at once or, if the stream is capturing, whenever its graph is launched.
void count_in(ShimStream& stream, const GpuCounts& counts);

// While it is, the thread may neither allocate nor wait.
bool is_capturing();

}  // namespace berth::test
