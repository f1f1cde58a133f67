#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "common/files.h"

namespace berth {

// One of a model folder's text files. Throws kBadInput for one that is too large to hold.
std::string read_model_text(const fs::path& folder, const std::string& name);

// The text of its JSON file `name`, an object or a list. Throws kBadInput if that is malformed or
// past the limits in common/json_limits.h.
nlohmann::json parse_settings(std::string_view text, std::string_view name);

// The same from the file, or null if it is absent.
nlohmann::json read_settings(const fs::path& folder, const std::string& name);

void write_settings(const fs::path& folder, const std::string& name, const nlohmann::json& value);

// Removes the keys, at any depth, in which transformers notes where a model's files were on
// somebody's machine. A label or a token with such a name stays.
void erase_paths(nlohmann::json& settings);

}  // namespace berth
