#pragma once

// Small operations on the cells of data files, and on messages about them.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

// Without the space at its ends, no-break and zero-width space included.
std::string_view trim_space(std::string_view text);

std::vector<std::string> trimmed(std::vector<std::string> texts);

bool is_blank(std::string_view text);

// Windows turns the line breaks within a table's texts into CRLF along with the others.
void unify_line_breaks(std::string& text);

// The parts between separators, trimmed, empty ones included.
std::vector<std::string> split_at(std::string_view text, std::string_view separator);
// The runs of characters other than spaces and tabs.
std::vector<std::string> split_at_blanks(std::string_view text);
// Whether it has more than one such run.
inline bool is_phrase(std::string_view text) { return split_at_blanks(text).size() > 1; }

// The labels in one cell, trimmed and none empty: "a,b", or a list as JSON, Python or NumPy prints
// it, which is what pandas leaves in a table: ["a", "b"], ['a', 'b'], [0 3], (0, 3), {0, 3}.
std::vector<std::string> split_labels(std::string_view cell, std::string_view separator);

// Whether a trimmed cell is such a list. Without a comma, "(none)" is a name and not a tuple.
bool is_printed_list(std::string_view cell);

// The one spelling of a label. One missing value makes pandas write a column of integers as 1.0, so
// that is 1. Other spellings of a number stay apart: 01 and 1 may well be different codes.
std::string canonical_label(std::string_view label);

bool has_letter_or_digit(std::string_view name);

// Equal for labels that a reader would take for one: Pos and pos, "not bad" and not_bad, 01 and 1.
std::string likeness_of(std::string_view label);

// In NFC, so that a letter and its accent are the same as the accented letter.
std::string compose(std::string_view text);

// Equal for texts that differ only in case or in how their characters are composed.
std::string fold_case(std::string_view text);

// The value of a text that is wholly a finite decimal number.
std::optional<double> parse_decimal(std::string_view text);

// Whole, or its start and "...".
std::string shortened(std::string_view text);

// Users' text for a message: quoted, escaped and cut short.
std::string excerpt(std::string_view text);
std::string excerpts(std::span<const std::string> texts);

// "7", or "7 of file 2" where several are read as one.
std::string describe_line(int64_t line);

// Counts the rows that have something in common, remembering the lines of the first few.
class LineTally {
 public:
  // Counts a row. A line that makes several rows in turn is listed once.
  void add(int64_t line);
  int64_t count() const { return count_; }
  // "2 rows with no text (lines 4, 9)", given "with no text".
  std::string describe(std::string_view what) const;

 private:
  int64_t count_ = 0;
  int64_t last_line_ = -1;
  int64_t unlisted_ = 0;
  std::vector<int64_t> lines_;
};

}  // namespace berth
