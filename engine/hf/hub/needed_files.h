#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "engine/hf/folder.h"
#include "engine/hf/hub/hub.h"

namespace berth {

// A tokenizer needs one of these. Its other files only adjust it.
inline constexpr std::array kVocabularyFiles = {kStoredTokenizerFile, "vocab.txt", "vocab.json",
                                                kFairseqPiecesFile, kDebertaPiecesFile};

// Whether the model has a file, be it in the folder or not.
using HasFile = std::function<bool(const std::string& name)>;

// The files in `folder` that make up `parts`. Throws kBadInput if it lacks one that no model can do
// without, with the cause as far as the files that it has instead can tell.
std::vector<std::string> needed_files(const std::string& model, const fs::path& folder,
                                      ModelParts parts, const HasFile& has_instead);

// The same for all of a PEFT adapter.
std::vector<std::string> adapter_files(const std::string& model, const fs::path& folder);

}  // namespace berth
