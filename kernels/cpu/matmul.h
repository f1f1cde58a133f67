#pragma once

#include "kernels/cpu/team.h"
#include "kernels/ops.h"

namespace berth::cpu {

// By oneDNN, whose few megabytes of packing buffers for each thread are part of the reserve.
void run(const Matmul& op, const Team& team);

}  // namespace berth::cpu
