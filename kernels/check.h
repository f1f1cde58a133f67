#ifndef BERTH_KERNELS_CHECK_H_
#define BERTH_KERNELS_CHECK_H_

#include "kernels/backend.h"
#include "kernels/ops.h"

namespace berth {

// Throws kInternal, naming the op and the operand, unless the types, shapes and layouts are those
// that kernels/ops.h promises to the bodies.
void check_op(const Op& op, DeviceKind kind);

}  // namespace berth

#endif  // BERTH_KERNELS_CHECK_H_
