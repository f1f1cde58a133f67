#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace berth {

// The job's run_name, or else what the model is, as in "A classifier for 4 classes".
std::string title_of_model(const nlohmann::ordered_json& report);

// The README.md of a finished job, with the metadata that the hub reads. It says nothing that
// `report`, which is its report.json, does not.
std::string model_card(const nlohmann::ordered_json& report);

}  // namespace berth
