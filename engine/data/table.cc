#include "engine/data/table.h"

#include <algorithm>

#include "engine/data/text.h"

namespace berth {

QuotingError::QuotingError(const DataFile& file, int64_t line, std::string_view problem)
    : Error(ErrorKind::kBadInput,
            fmt::format("{}, line {}: a quoted field {}. Inside quotes, write a quote twice; or, "
                        "if this file's quotes are plain text, set `quoting: none`",
                        file.name, line, problem)),
      line_(line) {}

bool TableReader::next(Record& record) {
  std::string_view line;
  while (lines_.next(line)) {
    if (lines_.line_number() < dialect_.first_line) continue;
    // Reading on for a quoted line break leaves `line` dangling.
    const bool is_empty_text = dialect_.one_column && line == std::string(2, dialect_.quote);
    read_fields(line, record);
    if (!std::ranges::all_of(record.cells, is_blank)) {
      past_first_row_ = true;
      return true;
    }
    if (dialect_.keeps_empty_rows && past_first_row_ && record.cells.size() > 1) return true;
    if (is_empty_text) return true;
  }
  return false;
}

void TableReader::read_fields(std::string_view line, Record& record) {
  record.line = lines_.line_number();
  record.cells.clear();
  row_bytes_ = line.size();
  padding_seen_ = {.after = true, .before = true};
  for (std::string_view rest = line;; rest.remove_prefix(1)) {
    if (record.cells.size() == kMaxColumns) {
      lines_.file().refuse(record.line, "the row is over the limit of {} columns", kMaxColumns);
    }
    const std::string_view field = rest.substr(0, rest.find(dialect_.delimiter));
    if (!record.cells.empty() && !field.empty()) padding_seen_.after &= field.starts_with(' ');
    const size_t quote = dialect_.quoted ? field.find(dialect_.quote) : field.npos;
    if (quote != field.npos && quote == field.find_first_not_of(" \t")) {
      rest.remove_prefix(quote);
      record.cells.push_back(take_quoted(rest, record.line));
    } else {
      // A quote within an unquoted field, as in a 5" disk, is text.
      if (quote != field.npos && first_bare_quote_ == 0) first_bare_quote_ = record.line;
      record.cells.emplace_back(without_padding(field));
      rest.remove_prefix(field.size());
      if (!rest.empty() && !field.empty()) padding_seen_.before &= field.ends_with(' ');
    }
    if (rest.empty()) return;
  }
}

std::string_view TableReader::without_padding(std::string_view field) const {
  if (dialect_.padding.after) {
    field.remove_prefix(std::min(field.find_first_not_of(" \t"), field.size()));
  }
  return dialect_.padding.before ? field.substr(0, field.find_last_not_of(" \t") + 1) : field;
}

std::string TableReader::take_quoted(std::string_view& rest, int64_t row_line) {
  ++quoted_fields_;
  std::string text;
  for (rest.remove_prefix(1);; rest.remove_prefix(1)) {
    while (rest.find(dialect_.quote) == rest.npos) {
      text.append(rest).append(lines_.ended_in_crlf() ? "\r\n" : "\n");
      if (!lines_.next(rest)) throw QuotingError(lines_.file(), row_line, "is never closed");
      if (first_joined_row_ == 0) first_joined_row_ = row_line;
      row_bytes_ += rest.size() + 1;
      if (row_bytes_ > kMaxRowBytes) {
        throw QuotingError(lines_.file(), row_line,
                           fmt::format("runs past the limit of {}", format_bytes(kMaxRowBytes)));
      }
    }
    const size_t quote = rest.find(dialect_.quote);
    text += rest.substr(0, quote);
    rest.remove_prefix(quote + 1);
    if (!rest.starts_with(dialect_.quote)) break;
    text += dialect_.quote;
  }
  const std::string_view after = rest.substr(0, rest.find(dialect_.delimiter));
  if (after.find_first_not_of(" \t\r") != after.npos) {
    throw QuotingError(lines_.file(), row_line, "has text after its closing quote");
  }
  rest.remove_prefix(after.size());
  return text;
}

}  // namespace berth
