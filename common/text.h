#pragma once

#include <string>
#include <string_view>

namespace berth {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";  // In UTF-8.

// Spells out whatever could steer a terminal, as in "\x1b", and any bytes that are not UTF-8. The
// result is valid UTF-8 on one line, and passes through a second time unchanged.
std::string printable(std::string_view text);

// The same, but line breaks are kept.
std::string printable_lines(std::string_view text);

// Whether it has nothing but lower-case hexadecimal digits.
constexpr bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string random_hex(int digits);

}  // namespace berth
