#pragma once

// Which files of a folder are a result of berth's, and whether they are still what it wrote.

#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>

#include "common/files.h"

namespace berth {

// The report.json of the finished job that the folder holds, if it holds one.
std::optional<nlohmann::ordered_json> read_report(const fs::path& folder);

// Those that came with the report, and the report itself.
std::set<std::string> files_of_result(const nlohmann::ordered_json& report);

// The first thing that is wrong with the model's files, as a phrase, or else nothing.
std::string damage_to_result(const fs::path& folder, const nlohmann::ordered_json& report);

}  // namespace berth
