#pragma once

// Tokens and certificates, and the files that hold them. No message from here quotes a file.
// `flag` is what named a file, and is said in place of a path that cannot be opened.

#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace berth {

// What a client trusts, and what it shows.
struct Credentials {
  std::string trusted_certificates;  // As PEM. Without any, there is no TLS.
  std::string token;
  std::string worker_key;  // A worker's own secret; see WorkerService.
};

// A line of a file of tokens that has more than blanks and a comment.
struct TokenLine {
  std::string place;  // "tokens.txt, line 3"
  std::vector<std::string> fields;
};

// Fields are parted by blanks, commas or semicolons, and may be in quotes. '#' starts a comment.
std::vector<TokenLine> read_token_lines(const fs::path& path, std::string_view flag);

// Throws kBadInput, naming `place`, unless `text` is long enough and can travel in a header.
void require_token(std::string_view text, std::string_view place);

// The one token in a client's file.
std::string read_token_file(const fs::path& path, std::string_view flag);

// The text of a PEM file with at least one certificate.
std::string read_certificates(const fs::path& path, std::string_view flag);

// What a server shows, as PEM.
struct TlsIdentity {
  std::string certificates;  // Its own, then any that vouch for it.
  std::string private_key;
};

// Throws kBadInput unless the key is the certificate's.
TlsIdentity read_tls_identity(const fs::path& certificate_file, const fs::path& key_file);

}  // namespace berth
