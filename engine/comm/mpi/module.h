#pragma once

#include "engine/comm/mpi.h"

namespace berth {

// The table of libberth_mpi.so.
struct MpiModule {
  decltype(&start_mpi) start;
};

}  // namespace berth

extern "C" [[gnu::visibility("default")]] const berth::MpiModule berth_mpi_module;
