#pragma once

#include <curl/curl.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "common/error.h"
#include "engine/hf/hub/settings.h"

namespace berth {

// The hub gave no usable answer, so whatever is in the cache is the best there is.
class HubUnreachable : public Error {
 public:
  explicit HubUnreachable(const std::string& reason) : Error(ErrorKind::kSystem, reason) {}
};

// The same request may succeed later.
class TransientFailure : public HubUnreachable {
 public:
  explicit TransientFailure(const std::string& reason, std::chrono::seconds asked = {})
      : HubUnreachable(reason), retry_after(asked) {}

  std::chrono::seconds retry_after;  // 0 unless the hub has said.
};

// Requests over one reused connection. The token is withheld from any redirect to another scheme,
// host or port. Each request returns its status, or throws HubUnreachable, which for a busy server
// or a broken connection is a TransientFailure.
class HttpSession {
 public:
  using Sink = std::function<void(int64_t offset, std::string_view bytes)>;

  explicit HttpSession(HubSettings settings);

  long head(const std::string& url, bool follow_redirects);
  // The sink sees only the body of a 200 or a 206, and what it throws ends the request. A server
  // that serves no ranges ignores `from`, and its bytes start at offset 0.
  long get(const std::string& url, const Sink& sink, int64_t from = 0);

  // A header of the latest request: from its final response, or from the first response that has
  // it, redirects included. Empty if there is none.
  std::string last_header(const char* name) const;
  std::string first_header(const char* name) const;
  // The latest status, with the hub's own words about it unless they repeat the token.
  std::string describe_answer() const;

 private:
  void prepare(const std::string& url, bool follow_redirects);
  long perform();
  long status() const;
  std::chrono::seconds retry_after() const;

  HubSettings settings_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_;
};

}  // namespace berth
