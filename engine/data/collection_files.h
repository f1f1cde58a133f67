#pragma once

// Where the files of a folder in BEIR's layout are.

#include <map>
#include <string>

#include "common/files.h"

namespace berth {

// Which judgements a folder stands for.
enum class CollectionUse { kTrain, kValidate, kTest };

// The file to read for a path that a user gave: itself or, for such a folder, one in its qrels.
// Throws kBadInput if the folder has none for that use.
fs::path judgements_in(const fs::path& path, CollectionUse use);

// If `file` is in the qrels of such a folder, the paths of its corpus and its queries, named `role`
// and _corpus or _queries. Otherwise none.
std::map<std::string, fs::path> collection_files(const fs::path& file, const std::string& role);

}  // namespace berth
