#pragma once

// Checks of one key's value. Each throws BadKey.

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/error.h"

namespace berth {

// Bad input for which one key of a job is at fault, so that a job file's line can be named.
class BadKey : public Error {
 public:
  BadKey(std::string_view key, const std::string& message)
      : Error(ErrorKind::kBadInput, message), key_(std::make_shared<std::string>(key)) {}
  const std::string& key() const { return *key_; }

 private:
  std::shared_ptr<const std::string> key_;  // Copying an exception must not throw.
};

// The message is the key, a space and the rest.
template <typename... Args>
[[noreturn]] void bad_key(std::string_view key, fmt::format_string<Args...> rest, Args&&... args) {
  throw BadKey(key, fmt::format("{} {}", key, fmt::format(rest, std::forward<Args>(args)...)));
}

struct Choices {
  std::vector<std::string_view> supported;  // The first is the default.
  std::vector<std::string_view> planned;    // Refused as unsupported rather than as mistakes.
  std::vector<std::pair<std::string_view, std::string_view>> aliases;
};

// Case, and the choice between `-` and `_`, mean nothing in a value.
bool same_word(std::string_view a, std::string_view b);

// The canonical spelling of `value`, or the default if it is empty.
std::string choose(std::string_view key, std::string_view value, const Choices& choices);

// The same for `loss`, where one of sentence-transformers' others is unsupported and no mistake.
std::string choose_loss_named(std::string_view value, Choices choices);

// Of a number that stays unset in a job that does not give it.
double declared_default(const std::string& key);

void require_number(std::string_view key, double value, bool holds, std::string_view rule);

}  // namespace berth
