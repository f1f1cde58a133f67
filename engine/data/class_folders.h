#pragma once

// A folder that has a folder for each class, with a file for each text.

#include <string>

#include "common/files.h"

namespace berth {

// Whether it has folders, and their files are named .txt or as no kind of data.
bool has_class_folders(const fs::path& folder);

// Writes them as JSON Lines in ASCII, in the order of their paths, with the keys `file`, `text` and
// `label`. A text is without its last line breaks. Throws kBadInput naming a file.
void gather_class_folders(const fs::path& folder, const std::string& encoding,
                          const fs::path& rows);

}  // namespace berth
