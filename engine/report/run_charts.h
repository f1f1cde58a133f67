#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "common/files.h"
#include "engine/report/chart.h"

namespace berth {

// Whether a member of an evaluation is its loss or a metric, and not a count or a name.
bool is_score(const std::string& key, const nlohmann::ordered_json& value);

// The charts of a run of `steps` steps, from the logs in its output folder, which are read a line
// at a time. A curve leaves out the lines that lack its key, as an earlier release's may.
std::vector<Chart> read_run_charts(const fs::path& folder, int64_t steps);

}  // namespace berth
