#include "engine/data/table_screen.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/data/guesses.h"
#include "engine/data/layouts.h"
#include "engine/data/scores.h"

namespace berth {
namespace {

constexpr size_t kLabelsKept = 10000;

bool is_figure(std::string_view cell) { return parse_score(trim_space(cell)).has_value(); }

bool is_formula(std::string_view cell) { return cell.size() > 1 && cell.starts_with('='); }

// A word such as "Total", and nothing else but figures.
bool is_called_totals(const Record& record) {
  constexpr std::string_view kStems[] = {"total", "sum", "average", "mean", "count"};
  constexpr size_t kMostBytes = 12;
  const auto first = std::ranges::find_if_not(record.cells, is_blank);
  if (trim_space(*first).size() > kMostBytes) return false;
  const std::string word = fold_case(*first);
  return std::ranges::any_of(kStems, [&](auto stem) { return word.find(stem) != word.npos; }) &&
         std::all_of(first + 1, record.cells.end(), [](std::string_view cell) {
           return is_blank(cell) || is_formula(trim_space(cell)) || is_figure(cell);
         });
}

}  // namespace

size_t filled_width(const Record& record) {
  size_t width = record.cells.size();
  while (width > 0 && is_blank(record.cells[width - 1])) --width;
  return width;
}

bool TableScreen::admits(Record& record, bool is_last) {
  const size_t width = shape_.width();
  if (record.cells.size() < width || filled_width(record) > width) {
    if (job_.uneven_rows() == "skip") {
      skipped_uneven_.add(record.line);
      return false;
    }
    if (job_.uneven_rows() != "keep" && !is_harmlessly_uneven(record)) refuse_uneven(record);
    kept_uneven_.add(record.line);
    record.cells.resize(std::max(width, record.cells.size()));
  }
  if (!shape_.names.empty()) check_for_header(record);
  if (!job_.has_quoting()) check_quotes(record);
  if (!is_totals(record, is_last)) return true;
  totals_.add(record.line);
  return false;
}

// A stray delimiter moves every field after it, so a row of another width is trusted only where
// nothing that is read can have moved.
bool TableScreen::is_harmlessly_uneven(const Record& record) {
  const auto [first_text, last_text] = std::ranges::minmax(columns_.texts);
  const size_t count = filled_width(record);
  const auto is_before_texts = [first = first_text](size_t label) { return label < first; };
  if (!std::ranges::all_of(columns_.labels, is_before_texts) || count <= last_text) return false;
  if (!shape_.names.empty()) {
    // A spreadsheet has saved columns with no names, which the last text has spilt into.
    return first_text + 1 == shape_.width() && count <= shape_.first.cells.size();
  }
  // A stray tab adds one field. Where rows differ by the same two or more, as in the STS benchmark,
  // those are columns that some leave off.
  if (other_width_ == 0) other_width_ = count;
  const auto [fewer, more] = std::ranges::minmax({count, shape_.width()});
  return shape_.delimiter == '\t' && count == other_width_ && more - fewer > 1 &&
         std::none_of(record.cells.begin() + fewer, record.cells.begin() + count, is_blank);
}

void TableScreen::refuse_uneven(const Record& record) const {
  refuse_if_single_quoted(file_, shape_.first, shape_.delimiter);
  refuse_if_single_quoted(file_, record, shape_.delimiter);
  const size_t width = shape_.width();
  const size_t count = record.cells.size() < width ? record.cells.size() : filled_width(record);
  const bool has_header = !shape_.names.empty();
  const bool is_numbered =
      has_header && count == width + 1 && column_position(trim_space(record.cells[0]));
  file_.refuse(record.line,
               "the row has {} field{}, but the {} {}. A text that holds {:?} or a line break must "
               "be in quotes{}. Set `uneven_rows: skip` to leave such rows out, or `uneven_rows: "
               "keep` if their columns are in place. The row is {}",
               count, count == 1 ? "" : "s", has_header ? "header names" : "first row has", width,
               shape_.delimiter,
               is_numbered ? ", and row numbers such as R's write.table adds need a name" : "",
               excerpts(record.cells));
}

void TableScreen::check_for_header(const Record& record) const {
  const auto repeats = [&](size_t column) {
    return trim_space(record.cells[column]) == shape_.names[column];
  };
  if (columns_.texts.size() + columns_.labels.size() > 1 &&
      std::ranges::all_of(columns_.texts, repeats) &&
      std::ranges::all_of(columns_.labels, repeats)) {
    file_.refuse(record.line, "the header appears again; remove it");
  }
}

// A stray quote and a later one, as in 15", make valid CSV of the rows between them.
void TableScreen::check_quotes(const Record& record) {
  constexpr size_t kMostSuspects = 100;
  const auto spans_lines = [](const std::string& cell) { return cell.find('\n') != cell.npos; };
  if (shape_.width() < 2 || std::ranges::none_of(record.cells, spans_lines)) return;
  const std::string_view delimiter(&shape_.delimiter, 1);
  const auto is_like_the_row = [&](const std::vector<std::string>& cells) {
    if (cells.size() != record.cells.size()) return false;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (!spans_lines(record.cells[i]) && is_figure(cells[i]) != is_figure(record.cells[i]))
        return false;
    }
    return true;
  };
  std::vector<std::string> lines =
      split_at(fmt::format("{}", fmt::join(record.cells, delimiter)), "\n");
  std::erase(lines, "");
  Suspect suspect{.line = record.line};
  for (const std::string& line : lines) {
    const std::vector<std::string> cells = split_at(line, delimiter);
    if (lines.size() == 1 || !is_like_the_row(cells)) {
      has_long_texts_ = true;
      return;
    }
    if (!columns_.labels.empty() && suspect.labels.size() < kMostSuspects) {
      suspect.labels.push_back(shortened(cells[columns_.labels[0]]));
    }
  }
  if (suspects_.size() < kMostSuspects) suspects_.push_back(std::move(suspect));
}

// "Total" is also a text, so the word alone settles nothing.
bool TableScreen::is_totals(const Record& record, bool is_last) {
  constexpr int64_t kTermsBeyondChance = 5;
  const bool is_said = is_last && job_.totals();
  if (columns_.labels.empty() || is_said) return is_said;
  const std::string& cell = record.cells[columns_.labels[0]];
  const std::string_view label = trim_space(cell);
  const bool is_new = !label.empty() && !some_labels_.contains(shortened(label));
  if (is_new && some_labels_.size() < kLabelsKept) some_labels_.insert(shortened(label));

  const double number = parse_score(label).value_or(NAN);
  // A spreadsheet saves numbers as it shows them, rounded.
  const bool is_sum = terms_ > 1 && std::abs(number - sum_) <= 0.005 * std::abs(sum_);
  const bool is_plainly_sum =
      is_sum && terms_ >= kTermsBeyondChance && std::abs(number) > 2 * largest_;
  if (std::abs(number) > 0) {
    sum_ += number;
    largest_ = std::max(largest_, std::abs(number));
    ++terms_;
  }
  if (!is_new || (job_.has_totals() && !job_.totals()) || !(is_last || is_sum)) return false;

  const bool is_called = is_called_totals(record);
  // Where the word is the label, every text is a figure.
  const bool word_is_label =
      is_called && &*std::ranges::find_if_not(record.cells, is_blank) == &cell;
  if (is_last && (is_formula(label) || is_plainly_sum || word_is_label || (is_called && is_sum))) {
    return true;
  }
  if (!is_called) return false;
  file_.refuse(record.line,
               "{} may be a spreadsheet's totals. If so, remove the row{}; if it is data, set "
               "`totals: false`",
               excerpts(record.cells), is_last ? " or set `totals: true`" : "");
}

void TableScreen::finish(Findings& findings) const {
  const auto is_label = [&](const std::string& cell) {
    return is_figure(cell) || some_labels_.contains(cell);
  };
  for (const Suspect& row : suspects_) {
    const bool joins_rows = row.labels.empty() ? !has_long_texts_
                                               : 2 * std::ranges::count_if(row.labels, is_label) >
                                                     std::ssize(row.labels);
    if (joins_rows) refuse_unplain_quote(file_, row.line);
  }
  findings.skip(file_, totals_, "of totals");
  findings.skip(file_, skipped_uneven_, "with too many fields or too few");
  findings.note(file_, "read by position", kept_uneven_,
                shape_.names.empty() ? "wider or narrower than the first"
                                     : "with a field that is missing, or in a column with no name");
}

}  // namespace berth
