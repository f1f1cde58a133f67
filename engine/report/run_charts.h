#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/files.h"
#include "engine/report/chart.h"

namespace berth {

// One key of each line of a log, over a run of so many steps.
Curve read_curve(const fs::path& log, const std::string& key, int64_t steps);

// The charts of a run of `steps` steps, from the logs in its output folder, which are read a line
// at a time. A curve leaves out the lines that lack its key, as an earlier release's may.
std::vector<Chart> read_run_charts(const fs::path& folder, int64_t steps);

}  // namespace berth
