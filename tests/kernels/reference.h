#pragma once

#include "kernels/ops.h"
#include "tests/kernels/operands.h"

namespace berth::test {

// Does to the operands' values what kernels/ops.h says, as plainly as can be, in double precision.
void run_reference(const Op& op, Operands& operands);

}  // namespace berth::test
