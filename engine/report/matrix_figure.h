#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/report/html.h"

namespace berth {

// An evaluation's confusion matrix as SVG, under its heading, or nothing if it has no single one.
// Of very many classes it shows those that have the most errors.
Html matrix_figure(const nlohmann::ordered_json& evaluation);

}  // namespace berth
