#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace berth {

// Each of these becomes part of a path, and is safe there if it passes.
bool is_model_id(std::string_view text);
bool is_revision(std::string_view text);
bool is_commit(std::string_view text);
bool is_etag(std::string_view text);

enum class RepoKind { kModel, kDataset };

// One model's part of the cache that huggingface_hub keeps, safe to share with other processes. A
// data set's has datasets-- for models--.
//
//   models--OWNER--NAME/blobs/ETAG                contents
//   models--OWNER--NAME/snapshots/COMMIT/FILE     a link to a blob
//   models--OWNER--NAME/refs/REVISION             the commit that it was last seen at
//   models--OWNER--NAME/.no_exist/COMMIT/FILE     an empty mark: the commit has no such file
//   models--OWNER--NAME/.listings/COMMIT          berth's own: all of its files, one on each line
//   .locks/models--OWNER--NAME/ETAG.lock          held while the blob is written
class HubCache {
 public:
  HubCache(const fs::path& root, RepoKind kind, std::string_view id);

  // Empty if the revision has not been seen.
  std::string commit_of(const std::string& revision) const;
  void remember_commit(const std::string& revision, const std::string& commit) const;

  fs::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  bool has(const std::string& commit, const std::string& file) const;

  bool is_known_absent(const std::string& commit, const std::string& file) const;
  void remember_absent(const std::string& commit, const std::string& file) const;

  std::optional<std::vector<std::string>> listing(const std::string& commit) const;
  void remember_listing(const std::string& commit, const std::vector<std::string>& files) const;

  // Adds a file to a snapshot, calling `fill` unless its blob is here already. If that throws,
  // the cache gains nothing.
  void add(const std::string& commit, const std::string& file, const std::string& etag,
           const std::function<void(File&)>& fill) const;

 private:
  fs::path folder_;
  fs::path locks_;
};

}  // namespace berth
