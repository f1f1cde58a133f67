#pragma once

// What makes a JSON document safe to hand to a parser that builds all of it in memory.

#include <cstdint>
#include <string>
#include <string_view>

namespace berth {

// Copying, comparing and printing a value recurse as deep as it nests. A tokenizer.json has 6.
inline constexpr int kMostJsonLevels = 32;
// A value takes up to 50 times as much memory as text. A vocabulary of 250,000 tokens with its
// merges has about 2 million.
inline constexpr int64_t kMostJsonValues = 4'000'000;

// The first limit that `text` passes, as in "nests more than 32 levels deep", or else nothing. It
// need not be valid JSON.
std::string json_excess(std::string_view text);

// A parsed whole number from 0. For anything else it throws nlohmann's type_error, where that
// library's get() would cast even 1e300.
template <typename Json>
uint64_t json_count(const Json& value) {
  return value.template get_ref<const typename Json::number_unsigned_t&>();
}

}  // namespace berth
