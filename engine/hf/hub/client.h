#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/hf/hub/backoff.h"
#include "engine/hf/hub/cache.h"
#include "engine/hf/hub/http.h"
#include "engine/hf/hub/hub.h"

namespace berth {

// The hub will not show a model: it does not exist, or it is private or gated.
class HubDenial : public Error {
 public:
  explicit HubDenial(const std::string& reason) : Error(ErrorKind::kBadInput, reason) {}
};

// What the hub says of a file. The commit and the etag have been checked to be safe in a path.
struct RemoteFile {
  std::string name;
  std::string commit;
  std::string etag;  // For a large file, its SHA-256.
  int64_t size = 0;  // 0 if it is unknown.
};

// From when a TransientFailure is retried. Until then it is thrown.
enum class RetryFrom { kStart, kFirstAnswer };

// Asks the hub about one model or data set. Calls throw HubUnreachable or HubDenial.
class HubClient {
 public:
  HubClient(const HubSettings& settings, RepoKind kind, std::string id, const RetryPause& pause,
            RetryFrom retry_from);

  // Nothing if there is no such file at this revision. Of a commit that is certain, or else this
  // throws kSystem.
  std::optional<RemoteFile> describe(const std::string& revision, const std::string& file);

  // Throws kSystem unless the bytes have the promised size and digest. A download that breaks off
  // carries on from there if it has a digest to be checked by, and otherwise starts again.
  void download(const RemoteFile& file, File& into, const DownloadProgress& progress);
  // Only the header of a safetensors file.
  void download_header(const RemoteFile& file, File& into);

  // The names of a commit's files, if the hub will list them. Always ask of the same commit.
  const std::optional<std::set<std::string>>& listing(const std::string& commit);

  // What a branch or a tag stands for.
  std::string commit_of(const std::string& revision);
  // All of a commit's files, over as many pages as it takes. They are sorted, and safe in a path.
  std::vector<std::string> tree(const std::string& commit);

 private:
  // `path` follows the repository's own in the API.
  nlohmann::json ask_api(const std::string& path);
  // Calls `request` until it returns a status.
  long with_retries(const std::function<long(Backoff&)>& request);
  void confirm_absent(const std::string& commit, const std::string& file);
  std::string url_of(const std::string& revision, const std::string& file) const;
  [[noreturn]] void fail_with_status(long status) const;

  HttpSession http_;
  std::string endpoint_;
  RepoKind kind_;
  std::string id_;
  bool has_token_;
  const RetryPause& pause_;
  bool retries_;
  std::optional<std::set<std::string>> listing_;
};

}  // namespace berth
