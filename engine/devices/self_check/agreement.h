#pragma once

#include "kernels/backend.h"

namespace berth {

struct Agreement {
  int ops = 0;  // How many of Op's alternatives were compared.
  // The largest differences, as shares of what is allowed.
  double closest_op = 0;
  double closest_step = 0;
};

// Compares a back end in one precision with the CPU's plainest code: first each op by itself, and
// then whole training steps, which must also give the same bits when they are repeated. Throws
// kSystem, saying what went wrong and where, at the first difference or failure.
Agreement compare_with_cpu(Backend& backend, DType compute_dtype);

}  // namespace berth
