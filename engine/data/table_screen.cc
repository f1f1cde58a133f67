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

bool is_formula(std::string_view cell) {
  return cell.starts_with('=') && cell.find('(') != cell.npos;
}

// A short word, and nothing else but figures.
bool is_word_and_figures(const Record& record) {
  constexpr size_t kMostBytes = 12;
  const auto first = std::ranges::find_if_not(record.cells, is_blank);
  return trim_space(*first).size() <= kMostBytes &&
         std::all_of(first + 1, record.cells.end(), [](std::string_view cell) {
           return is_blank(cell) || is_formula(trim_space(cell)) || is_figure(cell);
         });
}

bool is_called_totals(const Record& record) {
  constexpr std::string_view kStems[] = {"total", "sum", "average", "mean", "count"};
  if (!is_word_and_figures(record)) return false;
  const std::string word = fold_case(*std::ranges::find_if_not(record.cells, is_blank));
  return std::ranges::any_of(kStems, [&](auto stem) { return word.find(stem) != word.npos; });
}

}  // namespace

size_t filled_width(const Record& record) {
  size_t width = record.cells.size();
  while (width > 0 && is_blank(record.cells[width - 1])) --width;
  return width;
}

bool TableScreen::admits(Record& record, bool is_last) {
  ++rows_;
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
  if (!job_.has_quote_char()) {
    refuse_if_single_quoted(file_, shape_.first);
    refuse_if_single_quoted(file_, record);
  }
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
    const std::string_view cell = trim_space(record.cells[column]);
    return cell.size() == shape_.names[column].size() &&
           fold_case(cell) == fold_case(shape_.names[column]);
  };
  if (columns_.texts.size() + columns_.labels.size() > 1 &&
      std::ranges::all_of(columns_.texts, repeats) &&
      std::ranges::all_of(columns_.labels, repeats)) {
    file_.refuse(record.line, "the header appears again; remove it");
  }
}

// A stray quote and a later one, as in 15", make valid CSV of the rows between them.
void TableScreen::check_quotes(const Record& record) {
  constexpr size_t kMostKept = 100;
  const auto spans_lines = [](const std::string& cell) { return cell.find('\n') != cell.npos; };
  const size_t width = record.cells.size();
  const size_t spanning = std::ranges::find_if(record.cells, spans_lines) - record.cells.begin();
  if (shape_.width() < 2 || spanning == width) return;
  const std::string_view delimiter(&shape_.delimiter, 1);
  std::vector<std::string> lines =
      split_at(fmt::format("{}", fmt::join(record.cells, delimiter)), "\n");
  std::erase(lines, "");
  lines.resize(std::min(lines.size(), kMostKept));

  Suspect suspect{.line = record.line, .lines = std::ssize(lines)};
  for (const std::string& line : lines) {
    const std::vector<std::string> cells = split_at(line, delimiter);
    if (cells.size() < width) continue;
    // The line's own text may hold delimiters too.
    const auto cell = [&](size_t i) -> const std::string& {
      return cells[i > spanning ? i + cells.size() - width : i];
    };
    bool is_alike = true;
    for (size_t i = 0; i < width; ++i)
      is_alike &= i == spanning || is_figure(cell(i)) == is_figure(record.cells[i]);
    if (!is_alike) continue;
    if (cells.size() == width && (columns_.labels.empty() || is_figure(cell(columns_.labels[0])))) {
      ++suspect.rows;
    } else if (!columns_.labels.empty()) {
      suspect.labels.push_back(shortened(cell(columns_.labels[0])));
    }
  }
  const int64_t at_most = suspect.rows + std::ssize(suspect.labels);
  if (at_most < 2 || 2 * at_most <= suspect.lines) {
    has_long_texts_ = true;
  } else if (suspects_.size() < kMostKept) {
    suspects_.push_back(std::move(suspect));
  }
}

// "Total" is also a text, and a score may be the sum of others by chance, so it takes both.
bool TableScreen::is_totals(const Record& record, bool is_last) {
  constexpr int64_t kTermsBeyondChance = 5;
  const bool is_denied = job_.has_totals() && !job_.totals();
  if (columns_.labels.empty()) return is_last && job_.totals() && is_called_totals(record);
  const std::string& cell = record.cells[columns_.labels[0]];
  const std::string_view label = trim_space(cell);
  const bool is_new = !label.empty() && !some_labels_.contains(shortened(label));
  if (is_new && some_labels_.size() < kLabelsKept) some_labels_.insert(shortened(label));

  // A spreadsheet saves numbers as it shows them, rounded.
  const double number = parse_score(label).value_or(NAN);
  const auto shows = [&](double figure) {
    return std::abs(number - figure) <= 0.005 * std::abs(figure);
  };
  const bool is_sum = terms_ > 1 && shows(sum_);
  const bool is_figure_of_all =
      terms_ >= kTermsBeyondChance && (is_sum || shows(sum_ / static_cast<double>(terms_)));
  if (!std::isnan(number)) {
    sum_ += number;
    ++terms_;
  }
  if (!is_new || is_denied || !(is_last || is_sum)) return false;

  const bool is_called = is_called_totals(record);
  const bool is_doubtful = is_called || (is_last && is_word_and_figures(record) &&
                                         (is_figure_of_all || is_formula(label)));
  if (!is_doubtful) return false;
  // Where the word is the label, every text is a figure.
  const bool word_is_label = &*std::ranges::find_if_not(record.cells, is_blank) == &cell;
  if (is_last && (job_.totals() || (is_called && (is_sum || is_formula(label) || word_is_label))))
    return true;
  file_.refuse(record.line,
               "{} may be a spreadsheet's totals. If so, remove the row{}; if it is data, set "
               "`totals: false`",
               excerpts(record.cells), is_last ? " or set `totals: true`" : "");
}

void TableScreen::finish(Findings& findings) const {
  for (const Suspect& row : suspects_) {
    const int64_t rows =
        row.rows + std::ranges::count_if(row.labels, [&](const std::string& label) {
          return some_labels_.contains(label);
        });
    // With no label to go by, the shape alone tells only in a file whose texts are all of one line.
    if (2 * rows > row.lines && !(columns_.labels.empty() && has_long_texts_))
      refuse_unplain_quote(file_, row.line);
  }
  if (!shape_.names.empty() && !job_.has_uneven_rows() && 4 * kept_uneven_.count() > rows_) {
    bad_input(
        "{} has {}, and texts that have spilt there would be cut short. A text that holds {:?} "
        "must be in quotes. If those columns are no part of it, set `uneven_rows: keep`",
        file_.name, kept_uneven_.describe("that run on into columns with no name"),
        shape_.delimiter);
  }
  findings.skip(file_, totals_, "of totals");
  findings.skip(file_, skipped_uneven_, "with too many fields or too few");
  findings.note(file_, "read by position", kept_uneven_,
                shape_.names.empty() ? "wider or narrower than the first"
                                     : "with a field that is missing, or in a column with no name");
}

}  // namespace berth
