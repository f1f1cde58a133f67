#pragma once

// Paths into nested JSON: data.text, choices.0 or choices[0], and passages.*.text for a list of
// what each item has.

#include <string>
#include <string_view>
#include <vector>

namespace berth {

inline bool is_json_path(std::string_view column) {
  return column.find_first_of(".[") != std::string_view::npos;
}

// The key at the top of an object that a path starts with.
inline std::string_view root_of_path(std::string_view path) {
  return path.substr(0, path.find_first_of(".["));
}

// The text of an object that also has, under each path that leads somewhere, what is there. A key
// that is spelt like the path comes first. `object` must be valid, and of limited depth.
std::string with_paths_as_keys(std::string_view object, const std::vector<std::string>& paths);

// Some of the paths to what is nested in an object, for a message.
std::vector<std::string> nested_paths(std::string_view object);

}  // namespace berth
