#ifndef BERTH_KERNELS_CPU_MATMUL_H_
#define BERTH_KERNELS_CPU_MATMUL_H_

#include "kernels/cpu/team.h"
#include "kernels/ops.h"

namespace berth::cpu {

// By oneDNN, whose few megabytes of packing buffers for each thread are part of the reserve.
void run(const Matmul& op, const Team& team);

}  // namespace berth::cpu

#endif  // BERTH_KERNELS_CPU_MATMUL_H_
