#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace berth {

inline bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

// As in a shell: a wildcard matches neither a slash nor the dot that starts a hidden name, and **
// between slashes is any number of folders.
bool matches_glob(const std::string& pattern, const std::string& path);

// The paths from a folder to the files in it, sorted, without hidden ones. Files of the folder
// itself are at depth 0. A link to a folder is followed.
std::vector<std::string> files_within(const fs::path& folder, int depth = 32);

// The files that an absolute pattern matches, sorted.
std::vector<fs::path> expand_glob(const fs::path& pattern);

}  // namespace berth
