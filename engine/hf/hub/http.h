#pragma once

#include <curl/curl.h>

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

// Requests over one reused connection. The token is withheld from any redirect to another scheme,
// host or port. Each request returns its status, or throws HubUnreachable.
class HttpSession {
 public:
  using Sink = std::function<void(std::string_view bytes)>;

  explicit HttpSession(HubSettings settings);

  long head(const std::string& url, bool follow_redirects);
  // The sink sees only the body of a 200, and what it throws ends the request.
  long get(const std::string& url, const Sink& sink);

  // A header of the latest request: from its final response, or from the first response that has
  // it, redirects included. Empty if there is none.
  std::string last_header(const char* name) const;
  std::string first_header(const char* name) const;

 private:
  void prepare(const std::string& url, bool follow_redirects);
  long perform();
  long status() const;

  HubSettings settings_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_;
};

}  // namespace berth
