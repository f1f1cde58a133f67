#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "common/files.h"

namespace berth {

// Markup, as opposed to text.
struct Html {
  std::string source;

  void operator+=(const Html& more) { source += more.source; }
};

// Safe between tags and in a quoted attribute. Control characters are spelled out.
std::string html_argument(std::string_view text);
inline std::string html_argument(const Html& markup) { return markup.source; }
template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
Number html_argument(Number number) {
  return number;
}

// Like fmt::format, but every argument that is not Html already is escaped.
template <typename... Args>
Html html(fmt::format_string<decltype(html_argument(std::declval<Args>()))...> pattern,
          const Args&... args) {
  return {fmt::format(pattern, html_argument(args)...)};
}

// A whole page, with no script, that refers to no other file.
std::string html_page(std::string_view title, std::string_view subtitle, const Html& body,
                      std::string_view footer);

// Whether the file is absent or such a page, and so may be written over.
bool is_free_for_page(const fs::path& file);

}  // namespace berth
