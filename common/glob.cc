#include "common/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <iterator>

#include "common/error.h"

namespace berth {

bool matches_glob(const std::string& pattern, const std::string& path) {
  const fs::path whole(path);
  const std::vector<std::string> names(whole.begin(), whole.end());
  // Whether the pattern so far can end after so many names.
  std::vector<bool> reached(names.size() + 1);
  reached[0] = true;
  for (const fs::path& part : fs::path(pattern)) {
    if (part == "**") {
      for (size_t i = 0; i < names.size(); ++i) {
        if (reached[i] && !names[i].starts_with('.')) reached[i + 1] = true;
      }
      continue;
    }
    for (size_t i = names.size(); i > 0; --i) {
      reached[i] = reached[i - 1] &&
                   ::fnmatch(part.c_str(), names[i - 1].c_str(), FNM_PERIOD | FNM_NOESCAPE) == 0;
    }
    reached[0] = false;
  }
  return reached.back();
}

std::vector<std::string> files_within(const fs::path& folder, int depth) {
  std::vector<std::string> files;
  try {
    fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink);
    for (; entry != fs::end(entry); ++entry) {
      const bool is_hidden = entry->path().filename().string().starts_with('.');
      if (is_hidden || entry.depth() == depth) entry.disable_recursion_pending();
      if (!is_hidden && !entry->is_directory()) {
        files.push_back(entry->path().lexically_relative(folder));
      }
    }
  } catch (const fs::filesystem_error& error) {
    bad_input("cannot read all of {}: {}", folder.string(), error.code().message());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> expand_glob(const fs::path& pattern) {
  // A folder that is there is meant as it is written, brackets and all.
  fs::path base = pattern.parent_path();
  while (has_wildcard(base.string()) && !is_folder(base)) base = base.parent_path();
  if (!is_folder(base)) return {};
  const fs::path rest = pattern.lexically_relative(base);
  const auto depth = static_cast<int>(std::distance(rest.begin(), rest.end()) - 1);
  const bool goes_deep = std::find(rest.begin(), rest.end(), "**") != rest.end();
  std::vector<fs::path> files;
  for (const std::string& file : goes_deep ? files_within(base) : files_within(base, depth)) {
    if (matches_glob(rest, file)) files.push_back(base / file);
  }
  return files;
}

}  // namespace berth
