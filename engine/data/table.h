#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "engine/data/data_file.h"
#include "engine/data/line_reader.h"

namespace berth {

// Those that are tried where a job names none, in order of preference.
inline constexpr std::string_view kDelimiters = "\t,;|";

// Spaces that belong to the delimiters and not to the fields, as in "a, b" and "a | b".
struct Padding {
  bool after = false;
  bool before = false;
};

struct Dialect {
  char delimiter = ',';
  // Whether a field that opens with a quote runs to its closing quote, as in RFC 4180.
  bool quoted = true;
  char quote = '"';
  // Then a row that is only "" is one with no text, as pandas writes it, and not a blank line.
  bool one_column = false;
  // Whether a row of several empty fields is a row, once one that is not empty has been read.
  bool keeps_empty_rows = false;
  Padding padding;
  int64_t first_line = 0;  // Any lines above it are a title.
};

// Thrown where a file does not follow CSV's rules for quotes.
class QuotingError : public Error {
 public:
  QuotingError(const DataFile& file, int64_t line, std::string_view problem);
  int64_t line() const { return line_; }

 private:
  int64_t line_;
};

// Reads delimited text, a header being a row like any other. A field is given as it is written, but
// for its quotes and the dialect's padding. A row of empty fields counts as a blank line.
class TableReader : public RecordReader {
 public:
  TableReader(DataFile file, Dialect dialect) : lines_(std::move(file)), dialect_(dialect) {}

  bool next(Record& record) override;

  // Of the rows read so far with quoting, the line of the first that has a quote inside an
  // unquoted field, and of the first that spans lines. 0 if there is none.
  int64_t first_bare_quote() const { return first_bare_quote_; }
  int64_t first_joined_row() const { return first_joined_row_; }
  int64_t quoted_fields() const { return quoted_fields_; }
  // Whether the last row read has a space on that side of every delimiter.
  Padding padding_seen() const { return padding_seen_; }

 private:
  void read_fields(std::string_view line, Record& record);
  // `rest` starts with the field, and is left to start with the delimiter after it, or empty.
  std::string take_quoted(std::string_view& rest, int64_t row_line);
  std::string_view without_padding(std::string_view field) const;

  LineReader lines_;
  Dialect dialect_;
  size_t row_bytes_ = 0;
  Padding padding_seen_;
  bool past_first_row_ = false;
  int64_t first_bare_quote_ = 0;
  int64_t first_joined_row_ = 0;
  int64_t quoted_fields_ = 0;
};

}  // namespace berth
