#include "engine/hf/hub/settings.h"

#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "common/error.h"

namespace berth {
namespace {

// The first of these variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  const std::string path = variable(names, fallback);
  return path.starts_with("~/") ? fs::path(variable({"HOME"}, "~")) / path.substr(2)
                                : fs::path(path);
}

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = variable(names);
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "true", "yes", "on"},
                             [&](const char* on) { return strcasecmp(value.c_str(), on) == 0; });
}

long seconds_variable(const char* name, long fallback) {
  constexpr long kLongest = 3600;
  const long seconds = std::strtol(variable({name}).c_str(), nullptr, 10);
  return seconds > 0 ? std::min(seconds, kLongest) : fallback;
}

std::string read_token(const fs::path& home) {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, home / "token");
  if (token.empty() && is_file(file)) token = read_file(file);

  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  token.erase(0, token.find_first_not_of(" \t\r\n"));
  if (std::ranges::any_of(token, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    bad_input("the Hugging Face token (HF_TOKEN, or else {}) has a character that no token has",
              file.string());
  }
  return token;
}

// libcurl knows only the place that its builder's distribution uses, and the wheel brings its own.
std::string system_certificates() {
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
                           "/etc/pki/tls/certs/ca-bundle.crt",                   // Amazon Linux
                           "/etc/ssl/ca-bundle.pem",                             // SUSE
                           "/etc/ssl/cert.pem"}) {
    if (is_file(file)) return file;
  }
  return "";
}

}  // namespace

HubSettings hub_settings_from_environment() {
  const fs::path home =
      path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  HubSettings settings{
      .cache = fs::absolute(path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")),
      .endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co"),
      .token = read_token(home),
      .offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
      .ca_file = variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"},
                          system_certificates()),
      .ca_folder = variable({"SSL_CERT_DIR"})};
  settings.answer_seconds = seconds_variable("HF_HUB_ETAG_TIMEOUT", settings.answer_seconds);
  settings.stall_seconds = seconds_variable("HF_HUB_DOWNLOAD_TIMEOUT", settings.stall_seconds);
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  // libcurl would take a bare host name for plain HTTP, and send the token in the clear.
  if (!settings.endpoint.starts_with("https://") && !settings.endpoint.starts_with("http://")) {
    bad_input("HF_ENDPOINT must start with https:// or http://");
  }
  return settings;
}

}  // namespace berth
