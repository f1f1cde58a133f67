#include "client/credentials.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <memory>
#include <system_error>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace berth {
namespace {

constexpr size_t kMaxCredentialsBytes = kMiB;
constexpr size_t kShortestToken = 16;
constexpr size_t kLongestToken = 512;

std::vector<std::string> fields_of(std::string_view line) {
  constexpr std::string_view kBetweenFields = " \t,;\"'";
  line = line.substr(0, line.find('#'));
  std::vector<std::string> fields;
  for (size_t start = line.find_first_not_of(kBetweenFields); start != line.npos;) {
    const size_t end = line.find_first_of(kBetweenFields, start);
    fields.emplace_back(line.substr(start, end - start));
    start = line.find_first_not_of(kBetweenFields, end);
  }
  return fields;
}

// The first object of its kind in `pem`, or null. OpenSSL is kept from asking for a passphrase.
template <typename Object>
auto parse_pem(const std::string& pem, Object* (*read)(BIO*, Object**, pem_password_cb*, void*),
               void (*release)(Object*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  pem_password_cb* const no_passphrase = [](char*, int, int, void*) { return -1; };
  std::unique_ptr<Object, void (*)(Object*)> object(
      read(input.get(), nullptr, no_passphrase, nullptr), release);
  ERR_clear_error();
  return object;
}

// Reads a small file of text. `flag` is what named it, and stands for a path that cannot be opened:
// that may be a secret, typed in the wrong place.
std::string read_credentials_file(const fs::path& path, std::string_view flag) {
  if (::access(path.c_str(), R_OK) != 0) {
    bad_input("cannot read the file that {} names: {}", flag,
              std::generic_category().message(errno));
  }
  std::string text(kMaxCredentialsBytes + 1, '\0');
  text.resize(File::open(path).read(text.data(), text.size()));
  if (text.size() > kMaxCredentialsBytes) {
    bad_input("{} is too large for {}: the limit is {}", path.string(), flag,
              format_bytes(kMaxCredentialsBytes));
  }
  if (text.find('\0') != text.npos) {
    bad_input("{} is binary or in UTF-16; save it as UTF-8 text", path.string());
  }
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

}  // namespace

std::vector<TokenLine> read_token_lines(const fs::path& path, std::string_view flag) {
  const std::string text = read_credentials_file(path, flag);
  std::vector<TokenLine> lines;
  for (size_t start = 0, number = 1; start < text.size(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    std::vector<std::string> fields = fields_of(std::string_view(text).substr(start, end - start));
    if (!fields.empty()) {
      lines.push_back({fmt::format("{}, line {}", path.string(), number), std::move(fields)});
    }
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  if (lines.empty()) bad_input("{} holds no token", path.string());
  return lines;
}

void require_token(std::string_view text, std::string_view place) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("-._~+/=").find(c) != std::string_view::npos;
  };
  if (const auto odd = std::ranges::find_if_not(text, is_allowed); odd != text.end()) {
    bad_input("{}: character {} of the token is not an ASCII letter, a digit or one of -._~+/=",
              place, odd - text.begin() + 1);
  }
  if (text.size() < kShortestToken || text.size() > kLongestToken) {
    bad_input("{}: a token has from {} to {} characters; `openssl rand -hex 32` makes one", place,
              kShortestToken, kLongestToken);
  }
}

std::string read_token_file(const fs::path& path, std::string_view flag) {
  const std::vector<TokenLine> lines = read_token_lines(path, flag);
  const TokenLine& last = lines.back();
  if (lines.size() > 1 || last.fields.size() > 1) {
    bad_input("{}: the file for {} holds one token, with no name, role or other word", last.place,
              flag);
  }
  require_token(last.fields.front(), last.place);
  return last.fields.front();
}

std::string read_certificates(const fs::path& path, std::string_view flag) {
  std::string pem = read_credentials_file(path, flag);
  if (!parse_pem(pem, PEM_read_bio_X509, X509_free)) {
    bad_input("{} holds no certificate in PEM form, which {} needs", path.string(), flag);
  }
  return pem;
}

TlsIdentity read_tls_identity(const fs::path& certificate_file, const fs::path& key_file) {
  TlsIdentity identity{read_certificates(certificate_file, "--tls-cert"),
                       read_credentials_file(key_file, "--tls-key")};
  const auto key = parse_pem(identity.private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) {
    bad_input("{} holds no private key in PEM form, or one that needs a passphrase",
              key_file.string());
  }
  const auto certificate = parse_pem(identity.certificates, PEM_read_bio_X509, X509_free);
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    bad_input("{} is not the key of the first certificate in {}", key_file.string(),
              certificate_file.string());
  }
  return identity;
}

}  // namespace berth
