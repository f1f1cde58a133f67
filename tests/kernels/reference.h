#ifndef BERTH_TESTS_KERNELS_REFERENCE_H_
#define BERTH_TESTS_KERNELS_REFERENCE_H_

#include "kernels/ops.h"
#include "tests/kernels/operands.h"

namespace berth::test {

// Does to the operands' values what kernels/ops.h says, as plainly as can be, in double precision.
void run_reference(const Op& op, Operands& operands);

}  // namespace berth::test

#endif  // BERTH_TESTS_KERNELS_REFERENCE_H_
