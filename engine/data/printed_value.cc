#include "engine/data/printed_value.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "engine/data/json_lines.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr size_t kLongEscapeBytes = 10;

bool is_quote(char c) { return c == '\'' || c == '"'; }

// Python's \U000e0001 is two halves in JSON. Empty unless the text starts with such an escape.
std::string long_escape_as_json(std::string_view text) {
  if (!text.starts_with("\\U") || text.size() < kLongEscapeBytes) return "";
  uint32_t code = 0;
  std::from_chars(text.data() + 2, text.data() + kLongEscapeBytes, code, 16);
  code -= 0x10000;
  return fmt::format("\\u{:x}\\u{:x}", 0xD800 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

// Whether it starts and ends as a list of texts does. pandas makes nan of the words "null" and
// "NA".
bool seems_listed(std::string_view within) {
  const auto is_bare_value = [](std::string_view item) {
    return item == "nan" || item == "None" || item == "<NA>" || parse_decimal(item).has_value();
  };
  return within.find_first_of("'\"") != within.npos &&
         (is_quote(within.front()) ||
          is_bare_value(within.substr(0, within.find_first_of(", ")))) &&
         (is_quote(within.back()) || is_bare_value(within.substr(within.find_last_of(", ") + 1)));
}

// As pandas leaves a list or a dict in a cell. What is no such thing comes out as invalid JSON.
std::string python_as_json(std::string_view printed) {
  constexpr std::string_view kArray = "array(";
  std::string text;
  std::vector<bool> are_tuples;  // Of the parentheses that are open.
  char quote = 0;
  for (size_t at = 0; at < printed.size(); ++at) {
    const char c = printed[at];
    if (quote == 0 && printed.substr(at).starts_with(kArray)) {
      are_tuples.push_back(false);
      at += kArray.size() - 1;
    } else if (quote == 0 && printed.substr(at).starts_with("dtype=")) {
      text.erase(std::min(text.size(), text.rfind(',')));
      at = std::min(printed.find(')', at), printed.size()) - 1;
    } else if (quote == 0 && c == '(') {
      are_tuples.push_back(true);
      text += '[';
    } else if (quote == 0 && c == ')' && !are_tuples.empty()) {
      if (are_tuples.back()) text += ']';
      are_tuples.pop_back();
    } else if (quote == 0) {
      if (is_quote(c)) quote = c;
      // NumPy parts its items with white space alone.
      const size_t last = quote != 0 ? text.find_last_not_of(" \r\n") : text.npos;
      if (last != text.npos && text[last] == '"') text += ',';
      text += quote != 0 ? '"' : c;
    } else if (const std::string pair = long_escape_as_json(printed.substr(at)); !pair.empty()) {
      text += pair;
      at += kLongEscapeBytes - 1;
    } else if (c == '\\' && at + 1 < printed.size()) {
      const char escaped = printed[++at];
      text += escaped == '\'' ? "'" : escaped == 'x' ? "\\u00" : std::string{c, escaped};
    } else if (c == quote) {
      text += '"';
      quote = 0;
    } else {
      text += c == '"' ? "\\\"" : std::string{c};
    }
  }
  return text;
}

}  // namespace

nlohmann::json cell_as_json(const std::string& cell) {
  using nlohmann::json;
  const std::string_view text = trim_space(cell);
  if (!text.starts_with('[') && !text.starts_with('{')) return cell;
  bool is_too_deep = false;
  const json value = json::parse(
      python_as_json(text),
      [&](int depth, json::parse_event_t /*event*/, json& /*value*/) {
        is_too_deep = is_too_deep || depth > kMaxJsonDepth;
        return !is_too_deep;
      },
      /*allow_exceptions=*/false);
  const bool is_citation = value.is_array() && !value.empty() && value[0].is_number();
  return value.is_discarded() || is_too_deep || is_citation ? json(cell) : value;
}

std::optional<std::vector<std::string>> printed_texts(const DataFile& file, int64_t line,
                                                      std::string_view cell) {
  cell = trim_space(cell);
  if (!cell.starts_with('[') || !cell.ends_with(']')) return std::nullopt;
  const std::string_view within = trim_space(cell.substr(1, cell.size() - 2));
  if (!within.empty() && !seems_listed(within)) return std::nullopt;
  const nlohmann::json list =
      nlohmann::json::parse(python_as_json(cell), nullptr, /*allow_exceptions=*/false);
  if (list.is_array() && std::ranges::all_of(list, &nlohmann::json::is_string)) {
    return list.get<std::vector<std::string>>();
  }
  file.refuse(
      line,
      "the list {} cannot be read{}. Save the rows as Parquet or JSON Lines, which keep "
      "lists whole",
      excerpt(cell),
      cell.find(" ... ") != cell.npos ? ", as NumPy has left out its middle" : " as quoted texts");
}

}  // namespace berth
