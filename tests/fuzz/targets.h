#pragma once

#include <map>
#include <string_view>

#include "common/files.h"

namespace berth {

// Gives `input` to a parser, through files in the empty `folder`, and uses what it makes of it.
// The only failure that it may throw is kBadInput.
using FuzzTarget = void (*)(std::string_view input, const fs::path& folder);

const std::map<std::string_view, FuzzTarget>& fuzz_targets();

}  // namespace berth
