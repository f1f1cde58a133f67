#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/report/html.h"

namespace berth {

// What report.html opens with: how good the saved model is, and where it errs.
Html results_section(const nlohmann::ordered_json& report);

}  // namespace berth
