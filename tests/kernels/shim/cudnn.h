#pragma once

#include <cstdint>

namespace berth::test {

// The shim has no cuDNN, except for back ends that this thread opens while one of these exists. It
// must outlive them.
//
// It stands in for libberth_cudnn.so, and computes attention from nothing but what cuDNN is told:
// offsets in elements, counts, and padded statistics. It leaves NaN wherever cuDNN promises
// nothing, and ends the process if those disagree.
struct CudnnStandIn {
  CudnnStandIn();
  ~CudnnStandIn();
  CudnnStandIn(const CudnnStandIn&) = delete;
  CudnnStandIn& operator=(const CudnnStandIn&) = delete;

  bool declines = false;
  int64_t extra_workspace_bytes = 0;  // Beyond what was planned.

  int builds = 0;  // Declined ones too.
  int runs = 0;
};

}  // namespace berth::test
