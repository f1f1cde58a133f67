#include <algorithm>
#include <cmath>
#include <string_view>

#include "engine/data/guesses.h"
#include "engine/data/scores.h"
#include "engine/data/text.h"

namespace berth {
namespace {

bool is_word_for_totals(std::string_view cell) {
  constexpr std::string_view kWords[] = {"total",   "totals", "grand total", "subtotal", "sum",
                                         "average", "mean",   "count",       "summe",    "gesamt",
                                         "totale",  "totaal", "итого",       "合計",     "合计"};
  constexpr size_t kMostBytes = 12;
  cell = trim_space(cell);
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return cell.size() <= kMostBytes && std::ranges::count(kWords, fold_case(cell)) > 0;
}

bool is_figure_or_blank(std::string_view cell) {
  cell = trim_space(cell);
  return cell.empty() || cell.starts_with('=') || parse_score(cell);
}

}  // namespace

RowKind TotalsWatch::judge(const Record& record, bool is_last) {
  const std::string_view label = trim_space(record.cells[label_column_]);
  const double number = parse_score(label).value_or(NAN);
  // A spreadsheet saves numbers as it shows them, rounded.
  const bool is_sum = terms_ > 1 && std::abs(number - sum_) <= 0.005 * std::abs(sum_);
  if (std::abs(number) > 0) {
    sum_ += number;
    ++terms_;
  }
  if (!is_sum && !is_last) return RowKind::kData;

  const auto first = std::ranges::find_if_not(record.cells, is_blank);
  if (label.empty() || !is_word_for_totals(*first) ||
      !std::all_of(first + 1, record.cells.end(), is_figure_or_blank)) {
    return RowKind::kData;
  }
  // Where the word is the label, every text is a figure.
  const bool word_is_label = &*first == &record.cells[label_column_];
  return is_last && (is_sum || label.starts_with('=') || word_is_label) ? RowKind::kTotals
                                                                        : RowKind::kDoubtful;
}

}  // namespace berth
