#pragma once

#include "engine/comm/nccl.h"

namespace berth {

// The table of libberth_nccl.so. It is apart from the CUDA module so that one GPU needs no NCCL.
struct NcclModule {
  decltype(&connect_nccl) connect;
};

}  // namespace berth

extern "C" [[gnu::visibility("default")]] const berth::NcclModule berth_nccl_module;
