#pragma once

#include "kernels/traits.h"

namespace berth {

// All the paths but those in the environment's BERTH_PATHS_OFF, which is a list of their names, or
// "all". Throws kBadInput.
FastPaths paths_left_on_by_user();

}  // namespace berth
