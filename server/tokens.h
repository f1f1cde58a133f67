#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace berth {

enum class Role : uint8_t { kWorker, kUser, kAdmin };

// "worker", "user" or "admin".
std::string_view role_name(Role role);

struct TokenHolder {
  std::string name;
  Role role;
  int max_priority = 0;
};

// A server's tokens, of which it keeps only the digests.
class Tokens {
 public:
  // Each line is a name, a role, a token and, for a user, perhaps the highest priority allowed.
  // Throws kBadInput, naming a line but never quoting it.
  explicit Tokens(const fs::path& file);

  // Null if nobody has the token. The time taken tells nothing about any that is known.
  const TokenHolder* find(std::string_view token) const;

 private:
  struct Entry {
    std::string sha256;
    TokenHolder holder;
  };

  std::vector<Entry> entries_;
};

}  // namespace berth
