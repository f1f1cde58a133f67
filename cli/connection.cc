#include "cli/connection.h"

#include <cstdlib>

namespace berth {
namespace {

constexpr const char* kServerVariable = "BERTH_SERVER";

// A flag's value or else its variable's, and which of the two it is.
struct Setting {
  Setting(const std::string& given, const char* flag, const char* variable)
      : value(given), source(flag) {
    if (const char* inherited = std::getenv(variable); given.empty() && inherited != nullptr) {
      value = inherited;
      source = variable;
    }
  }

  std::string value;
  const char* source;
};

}  // namespace

bool names_a_server(const Arguments& arguments) {
  return !arguments.server.empty() || std::getenv(kServerVariable) != nullptr;
}

Client connect_to_server(const Arguments& arguments, const std::string& worker_key) {
  const Setting server(arguments.server, "--server", kServerVariable);
  const Setting tls_ca(arguments.tls_ca, "--tls-ca", "BERTH_TLS_CA");
  const Setting token_file(arguments.token_file, "--token-file", "BERTH_TOKEN_FILE");
  const Address address = parse_address(server.value.empty() ? kDefaultAddress : server.value);
  Credentials credentials{.worker_key = worker_key};
  if (!tls_ca.value.empty()) {
    credentials.trusted_certificates = read_certificates(tls_ca.value, tls_ca.source);
  }
  if (!token_file.value.empty()) {
    credentials.token = read_token_file(token_file.value, token_file.source);
    if (tls_ca.value.empty() && !address.is_local() && !arguments.insecure) {
      bad_input(
          "{} is beyond loopback, and the token would travel there in the clear; pass --tls-ca, or "
          "--insecure if that network is trusted",
          address.text());
    }
  }
  return Client(address, credentials).with(arguments.patience);
}

}  // namespace berth
