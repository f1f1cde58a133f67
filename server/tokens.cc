#include "server/tokens.h"

#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <span>

#include "client/credentials.h"
#include "common/error.h"
#include "common/sha256.h"
#include "common/text.h"

namespace berth {
namespace {

constexpr std::array kRoleNames = {"worker", "user", "admin"};
constexpr std::array kColumns = {"name", "role", "token", "priority"};
constexpr size_t kLongestName = 64;

bool same_word(const std::string& text, const char* word) {
  return ::strcasecmp(text.c_str(), word) == 0;
}

TokenHolder read_holder(const TokenLine& line) {
  if (line.fields.size() != kColumns.size() && line.fields.size() != kColumns.size() - 1) {
    bad_input("{}: a line has three words, NAME ROLE TOKEN, and perhaps a PRIORITY; this has {}",
              line.place, line.fields.size());
  }
  const auto* role = std::ranges::find_if(
      kRoleNames, [&](const char* word) { return same_word(line.fields[1], word); });
  if (role == kRoleNames.end()) {
    bad_input("{}: the second word is the role, and must be worker, user or admin", line.place);
  }
  const std::string& name = line.fields[0];
  if (name.size() > kLongestName || printable(name) != name) {
    bad_input("{}: a name is at most {} bytes of printable UTF-8", line.place, kLongestName);
  }
  TokenHolder holder{name, static_cast<Role>(role - kRoleNames.begin())};
  if (line.fields.size() < kColumns.size()) return holder;
  const std::string_view priority = line.fields.back();
  const auto [end, error] = std::from_chars(priority.begin(), priority.end(), holder.max_priority);
  if (error != std::errc() || end != priority.end() || holder.max_priority < 0 ||
      holder.role != Role::kUser) {
    bad_input(
        "{}: a line has three words, NAME ROLE TOKEN. Only a user's may have a fourth, the highest "
        "priority allowed, from 0 up",
        line.place);
  }
  return holder;
}

}  // namespace

std::string_view role_name(Role role) { return kRoleNames.at(static_cast<size_t>(role)); }

Tokens::Tokens(const fs::path& file) {
  std::map<std::string, std::string> places;
  for (const TokenLine& line : read_token_lines(file, "--tokens-file")) {
    const auto heading = std::span(kColumns).first(std::clamp<size_t>(line.fields.size(), 3, 4));
    if (std::ranges::equal(line.fields, heading, same_word)) continue;
    TokenHolder holder = read_holder(line);
    const std::string& token = line.fields[2];
    require_token(token, line.place);
    if (holder.name == token) bad_input("{}: names are public, so none may be a token", line.place);
    if (const auto [first, is_new] = places.emplace(token, line.place); !is_new) {
      bad_input("{} repeats the token of {}; give each line its own", line.place, first->second);
    }
    entries_.push_back({Sha256().update(token).finish(), std::move(holder)});
  }
  if (entries_.empty()) bad_input("{} holds no token", file.string());
}

const TokenHolder* Tokens::find(std::string_view token) const {
  const std::string sha256 = Sha256().update(token).finish();
  const TokenHolder* found = nullptr;
  for (const Entry& entry : entries_) {
    if (CRYPTO_memcmp(entry.sha256.data(), sha256.data(), sha256.size()) == 0) {
      found = &entry.holder;
    }
  }
  return found;
}

}  // namespace berth
