#pragma once

#include <cstdint>
#include <optional>
#include <string>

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

// Asks the hub about one model. Calls throw HubUnreachable or HubDenial.
class HubClient {
 public:
  HubClient(const HubSettings& settings, std::string id);

  // Nothing if there is no such file at this revision.
  std::optional<RemoteFile> describe(const std::string& revision, const std::string& file);

  // Throws kSystem unless the bytes have the promised size and digest.
  void download(const RemoteFile& file, File& into, const DownloadProgress& progress);

 private:
  std::string url_of(const std::string& revision, const std::string& file) const;
  [[noreturn]] void fail_with_status(long status) const;

  HttpSession http_;
  std::string endpoint_;
  std::string id_;
  bool has_token_;
};

}  // namespace berth
