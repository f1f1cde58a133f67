#include "engine/hf/hub/http.h"

#include <algorithm>
#include <charconv>
#include <exception>
#include <new>
#include <utility>

#include "common/text.h"

namespace berth {
namespace {

constexpr long kMaxRedirects = 10;
constexpr size_t kMaxQuotedBytes = 300;
constexpr long kTransientStatuses[] = {408, 429, 500, 502, 503, 504};
constexpr CURLcode kTransientResults[] = {CURLE_COULDNT_RESOLVE_PROXY,
                                          CURLE_COULDNT_RESOLVE_HOST,
                                          CURLE_COULDNT_CONNECT,
                                          CURLE_SSL_CONNECT_ERROR,
                                          CURLE_OPERATION_TIMEDOUT,
                                          CURLE_SEND_ERROR,
                                          CURLE_RECV_ERROR,
                                          CURLE_GOT_NOTHING,
                                          CURLE_PARTIAL_FILE,
                                          CURLE_HTTP2,
                                          CURLE_HTTP2_STREAM};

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

std::string HttpSession::describe_answer() const {
  std::string words = last_header("x-error-message");
  if (!settings_.token.empty() && words.find(settings_.token) != words.npos) words.clear();
  if (words.empty()) return fmt::format("HTTP status {}", status());
  return fmt::format("HTTP status {}: \"{}\"", status(),
                     printable(words.substr(0, kMaxQuotedBytes)));
}

std::chrono::seconds HttpSession::retry_after() const {
  // As in `"api";r=0;t=55`: no requests remain for 55 seconds, rounded down.
  std::string limit = last_header("ratelimit");
  std::erase(limit, ' ');
  constexpr std::string_view kNoneLeft = ";r=0;t=";
  if (const size_t at = limit.find(kNoneLeft); status() == 429 && at != limit.npos) {
    int seconds = 0;
    std::from_chars(limit.data() + at + kNoneLeft.size(), limit.data() + limit.size(), seconds);
    return std::chrono::seconds(int64_t{seconds} + 1);
  }
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
  return std::chrono::seconds(seconds);
}

long HttpSession::perform() {
  if (const CURLcode result = curl_easy_perform(curl_.get()); result != CURLE_OK) {
    const std::string reason =
        fmt::format("the request to the hub failed: {}", curl_easy_strerror(result));
    if (std::ranges::count(kTransientResults, result) > 0) throw TransientFailure(reason);
    throw HubUnreachable(reason);
  }
  if (std::ranges::count(kTransientStatuses, status()) > 0) {
    throw TransientFailure("the hub answered with " + describe_answer(), retry_after());
  }
  return status();
}

long HttpSession::head(const std::string& url, bool follow_redirects) {
  prepare(url, follow_redirects);
  curl_easy_setopt(curl_.get(), CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT, settings_.answer_seconds);
  return perform();
}

long HttpSession::get(const std::string& url, const Sink& sink, int64_t from) {
  struct Transfer {
    const HttpSession& session;
    const Sink& sink;
    int64_t from;
    int64_t received = 0;
    std::exception_ptr failure;  // Carried past libcurl's frames.
  } transfer{.session = *this, .sink = sink, .from = from};
  const curl_write_callback receive = [](char* bytes, size_t, size_t count, void* state) -> size_t {
    auto& self = *static_cast<Transfer*>(state);
    try {
      const long status = self.session.status();
      if (status != 200 && status != 206) return count;
      self.sink((status == 206 ? self.from : 0) + self.received, {bytes, count});
      self.received += static_cast<int64_t>(count);
      return count;
    } catch (...) {
      self.failure = std::current_exception();
      return 0;
    }
  };

  prepare(url, /*follow_redirects=*/true);
  if (from > 0) curl_easy_setopt(curl_.get(), CURLOPT_RANGE, fmt::format("{}-", from).c_str());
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
