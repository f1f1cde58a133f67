#ifndef BERTH_KERNELS_CUDA_SCRATCH_H_
#define BERTH_KERNELS_CUDA_SCRATCH_H_

#include <cstdint>

#include "kernels/backend.h"
#include "kernels/ops.h"

namespace berth::cuda {

int64_t scratch_bytes(const Op& op, const DeviceTraits& traits);

}  // namespace berth::cuda

#endif  // BERTH_KERNELS_CUDA_SCRATCH_H_
