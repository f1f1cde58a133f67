#pragma once

// A stand-in for NVTX. See ShimCounts::open_ranges.

int nvtxRangePushA(const char* name);
int nvtxRangePop();
