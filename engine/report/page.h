#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "berth/v1/plan.pb.h"
#include "common/files.h"

namespace berth {

// The text of report.html: `report`, which is report.json and has `plan` as its plan, with charts
// of the logs in `folder`. It has no script, and refers to no other file.
std::string report_page(const nlohmann::ordered_json& report, const v1::Plan& plan,
                        const fs::path& folder);

}  // namespace berth
