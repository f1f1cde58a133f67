#include "kernels/cpu/scratch.h"

namespace berth::cpu {

int64_t scratch_bytes(const Op& /*op*/, const DeviceTraits& /*traits*/) { return 0; }

}  // namespace berth::cpu
