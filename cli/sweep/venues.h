#pragma once

#include "cli/sweep/grid.h"

namespace berth {

// These run all of a sweep's runs that have not finished, and give each its outcome. One that is
// left with neither a report nor a failure was stopped. A job's logs go into `scratch`.
void run_sweep_here(const Arguments& arguments, Sweep& sweep);
void run_sweep_on_server(const Arguments& arguments, Sweep& sweep, const fs::path& scratch);

}  // namespace berth
