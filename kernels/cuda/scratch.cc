#include "kernels/cuda/scratch.h"

namespace berth::cuda {

int64_t scratch_bytes(const Op& /*op*/, const DeviceTraits& /*traits*/) { return 0; }

}  // namespace berth::cuda
