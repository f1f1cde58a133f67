#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/files.h"

namespace berth {

// How much of a model is needed. Each includes those before it.
enum class ModelParts { kConfig, kTokenizer, kWeights };

// Whether sentence-transformers' files are needed too, if the model has them.
enum class SentenceFiles { kLeave, kTake };

struct LocalModel {
  fs::path dir;
  std::vector<std::string> files;  // Those in it that make up what was asked for.
  std::string commit;              // What a hub id was pinned to. Empty for a folder.
  // Only the cache could be asked, and it has neither sentence-transformers' files nor a mark that
  // the model lacks them.
  bool sentence_files_unknown = false;
};

// `total` is 0 while it is unknown.
using DownloadProgress = std::function<void(const std::string& file, int64_t done, int64_t total)>;

// Finds `model`, a folder or else a hub id, on this machine, downloading what is missing into the
// standard Hugging Face cache. `revision` is a branch, tag or commit; empty means main.
// Throws kBadInput if there is no such model or it lacks a needed file, and kSystem if the hub
// cannot be reached and the cache lacks it.
LocalModel locate_model(const std::string& model, const std::string& revision, ModelParts parts,
                        SentenceFiles sentence, const DownloadProgress& progress);

}  // namespace berth
