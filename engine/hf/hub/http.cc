#include "engine/hf/hub/http.h"

#include <exception>
#include <new>
#include <utility>

namespace berth {
namespace {

constexpr long kMaxRedirects = 10;

}  // namespace

HttpSession::HttpSession(HubSettings settings)
    : settings_(std::move(settings)), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw std::bad_alloc();
}

void HttpSession::prepare(const std::string& url, bool follow_redirects) {
  if (settings_.offline) throw HubUnreachable("offline mode is on (HF_HUB_OFFLINE)");
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "berth/" BERTH_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, follow_redirects ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR,
                   url.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, settings_.answer_seconds);
  if (!settings_.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
  if (!settings_.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings_.ca_folder.c_str());
  }
  if (!settings_.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
}

long HttpSession::status() const {
  long code = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
  return code;
}

long HttpSession::perform() {
  const CURLcode result = curl_easy_perform(curl_.get());
  if (result != CURLE_OK) {
    throw HubUnreachable(
        fmt::format("the request to the hub failed: {}", curl_easy_strerror(result)));
  }
  return status();
}

long HttpSession::head(const std::string& url, bool follow_redirects) {
  prepare(url, follow_redirects);
  curl_easy_setopt(curl_.get(), CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT, settings_.answer_seconds);
  return perform();
}

long HttpSession::get(const std::string& url, const Sink& sink) {
  struct Transfer {
    const HttpSession& session;
    const Sink& sink;
    std::exception_ptr failure;  // Carried past libcurl's frames.
  } transfer{*this, sink, nullptr};
  const curl_write_callback receive = [](char* bytes, size_t, size_t count, void* state) -> size_t {
    auto& self = *static_cast<Transfer*>(state);
    try {
      if (self.session.status() == 200) self.sink({bytes, count});
      return count;
    } catch (...) {
      self.failure = std::current_exception();
      return 0;
    }
  };

  prepare(url, /*follow_redirects=*/true);
  curl_easy_setopt(curl_.get(), CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl_.get(), CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl_.get(), CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl_.get(), CURLOPT_LOW_SPEED_TIME, settings_.stall_seconds);
  try {
    return perform();
  } catch (const HubUnreachable&) {
    if (transfer.failure) std::rethrow_exception(transfer.failure);
    throw;
  }
}

std::string HttpSession::last_header(const char* name) const {
  curl_header* header = nullptr;
  const CURLHcode result = curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &header);
  return result == CURLHE_OK ? header->value : "";
}

std::string HttpSession::first_header(const char* name) const {
  for (int response = 0; response <= kMaxRedirects; ++response) {
    curl_header* header = nullptr;
    if (curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, response, &header) == CURLHE_OK) {
      return header->value;
    }
  }
  return "";
}

}  // namespace berth
