#include "common/sha256.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>

#include "common/error.h"
#include "common/files.h"
#include "common/text.h"

namespace berth {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) != 1) {
    fail(ErrorKind::kSystem, "OpenSSL does not provide SHA-256");
  }
}

Sha256& Sha256::update(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Sha256::finish() {
  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

bool is_sha256(const std::string& text) { return text.size() == 64 && is_hex(text); }

std::string sha256_of_file(const fs::path& path) {
  Sha256 hash;
  read_in_pieces(path, [&](std::string_view piece) { hash.update(piece); });
  return hash.finish();
}

}  // namespace berth
