#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace berth {

// What `berth evaluate` prints as JSON, for a person: the scores, and the weakest classes.
std::string describe_scores(const nlohmann::ordered_json& evaluation);

}  // namespace berth
