#include <algorithm>
#include <limits>

#include "engine/data/guesses.h"

namespace berth {
namespace {

constexpr char kNoDelimiter = '\n';  // No line holds one.
constexpr int64_t kSampledRows = 200;
constexpr int64_t kAllRows = std::numeric_limits<int64_t>::max();

// What a file looks like when read in one dialect.
struct Trial {
  int64_t first_line = 0;
  size_t width = 0;  // Of the first row.
  int64_t rows = 0;
  int64_t wider_rows = 0;
  int64_t narrower_rows = 0;
  int64_t broken_line = 0;  // Where quoting failed, which ended the trial.
  int64_t bare_quote_line = 0;
  int64_t joined_line = 0;
  int64_t quoted_fields = 0;
  // Counted only if the first row is one of them.
  int64_t rows_padded_after = 0;
  int64_t rows_padded_round = 0;

  int64_t even_rows() const { return rows - wider_rows - narrower_rows; }
  bool even() const { return broken_line == 0 && even_rows() == rows; }
};

Trial try_dialect(const DataFile& file, Dialect dialect, int64_t most_rows) {
  Trial trial;
  TableReader reader(file, dialect);
  try {
    for (Record record; trial.rows < most_rows && reader.next(record); ++trial.rows) {
      if (trial.rows == 0) trial = {.first_line = record.line, .width = record.cells.size()};
      trial.wider_rows += record.cells.size() > trial.width ? 1 : 0;
      trial.narrower_rows += record.cells.size() < trial.width ? 1 : 0;
      const auto [after, before] = reader.padding_seen();
      if (after && (trial.rows == 0 || trial.rows_padded_after > 0)) ++trial.rows_padded_after;
      if (after && before && (trial.rows == 0 || trial.rows_padded_round > 0)) {
        ++trial.rows_padded_round;
      }
    }
  } catch (const QuotingError& error) {
    trial.broken_line = error.line();
  }
  trial.bare_quote_line = reader.first_bare_quote();
  trial.joined_line = reader.first_joined_row();
  trial.quoted_fields = reader.quoted_fields();
  return trial;
}

// 0 for a table of one column.
char find_delimiter(const DataFile& file, char quote, int64_t header_line, bool may_be_one_column) {
  char best = 0;
  Trial best_trial;
  int64_t first_line = 1;
  for (const char delimiter : kDelimiters) {
    Dialect dialect{.delimiter = delimiter, .quote = quote, .first_line = header_line};
    Trial trial = try_dialect(file, dialect, kSampledRows);
    if (trial.rows == 0) {
      dialect.quoted = false;
      trial = try_dialect(file, dialect, kSampledRows);
      if (trial.rows == 0) bad_input("{} has no rows", file.name);
      trial.broken_line = trial.first_line;
    }
    first_line = trial.first_line;
    if (trial.width < 2) continue;
    // Text seldom holds a tab, but often holds the others.
    if (best == '\t' && best_trial.broken_line == 0) break;
    if (best != 0 && trial.even() && best_trial.even()) {
      bad_input("{} splits evenly at both {:?} and {:?}; set delimiter", file.name, best,
                delimiter);
    }
    const auto merit = [](const Trial& t) { return std::pair(t.even(), t.even_rows()); };
    if (best == 0 || (best == '\t' ? trial.even() : merit(trial) > merit(best_trial))) {
      best = delimiter;
      best_trial = trial;
    }
  }
  if (best == 0 && !may_be_one_column) {
    file.refuse(
        first_line,
        "the first row has no comma, tab, semicolon or bar, but the job needs more than one "
        "column. Remove any title above the header, or set delimiter");
  }
  return best;
}

// A lone column's commas are text. So are its tabs, unless most rows have one: those are then read
// as too wide, and refused.
char delimiter_of_lone_column(const DataFile& file) {
  const Trial trial = try_dialect(file, {.delimiter = '\t'}, kSampledRows);
  return 2 * trial.wider_rows < trial.rows ? kNoDelimiter : '\t';
}

// As R writes a header. No file whose quotes are text opens so.
bool opens_with_quoted_fields(const DataFile& file, Dialect dialect) {
  dialect.quoted = false;
  Record first;
  return TableReader(file, dialect).next(first) && first.cells.size() > 1 &&
         std::ranges::all_of(first.cells, [](const std::string& cell) {
           return cell.size() > 1 && cell.starts_with('"') && cell.ends_with('"');
         });
}

// Tab-separated files and lone columns come both with CSV's quoting and with none, and only the
// whole file can tell which. Returns a line that shows the quotes to be plain text, or 0.
int64_t line_against_quoting(const DataFile& file, Dialect dialect) {
  if (opens_with_quoted_fields(file, dialect)) return 0;
  const Trial quoted = try_dialect(file, dialect, kAllRows);
  if (quoted.broken_line != 0) return quoted.broken_line;
  if (quoted.joined_line != 0 && quoted.width == 1) {
    // Any line could be a row of one column, so their widths tell nothing.
    if (quoted.bare_quote_line != 0) return quoted.bare_quote_line;
    if (quoted.quoted_fields == 1) refuse_unplain_quote(file, quoted.joined_line);
    return 0;
  }
  if (quoted.joined_line != 0) {
    // Two stray quotes can enclose whole rows, whereas the lines of one text are not rows.
    dialect.quoted = false;
    const Trial plain = try_dialect(file, dialect, kAllRows);
    if (plain.narrower_rows != 0) return 0;
    if (!plain.even() && quoted.even() && quoted.bare_quote_line == 0) {
      refuse_unplain_quote(file, quoted.joined_line);
    }
    return quoted.joined_line;
  }
  // A writer that quotes would have quoted this field.
  return quoted.even() ? quoted.bare_quote_line : 0;
}

// Texts may start or end with a space of their own, but not in the first row and most others.
Padding find_padding(const DataFile& file, const Dialect& dialect) {
  const Trial trial = try_dialect(file, dialect, kSampledRows);
  if (trial.width < 2) return {};
  return {.after = 2 * trial.rows_padded_after > trial.rows,
          .before = 2 * trial.rows_padded_round > trial.rows};
}

}  // namespace

void refuse_unplain_quote(const DataFile& file, int64_t line) {
  file.refuse(line,
              "a quote here may open a text of several lines, or be a stray one that joins rows. "
              "Set `quoting: csv` for one text; or, if each line is a row, mend the quote or set "
              "`quoting: none`");
}

Dialect find_dialect(const v1::JobSpec& job, const DataFile& file, bool may_be_one_column,
                     std::vector<std::string>& notes) {
  const int64_t header_line = header_below_title(job, file);
  if (header_line != 0) {
    notes.push_back(
        fmt::format("{}: the header is on line {}, and what is above it is passed over as a title.",
                    file.name, header_line));
  }
  const char delimiter = job.has_delimiter()
                             ? job.delimiter()[0]
                             : find_delimiter(file, quote_of(job), header_line, may_be_one_column);
  Dialect dialect{.delimiter = delimiter == 0 ? delimiter_of_lone_column(file) : delimiter,
                  .quoted = job.quoting() != "none",
                  .quote = quote_of(job),
                  .one_column = delimiter == 0,
                  .first_line = header_line};
  const bool in_doubt = (dialect.delimiter == '\t' || dialect.one_column) && !job.has_quoting() &&
                        !job.has_quote_char();
  if (const int64_t line = in_doubt ? line_against_quoting(file, dialect) : 0) {
    dialect.quoted = false;
    notes.push_back(
        fmt::format("{}: quotes are read as plain text, as on line {}.", file.name, line));
  }
  dialect.padding = find_padding(file, dialect);
  return dialect;
}

}  // namespace berth
