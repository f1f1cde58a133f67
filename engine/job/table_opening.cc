#include "engine/job/table_opening.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "engine/data/guesses.h"
#include "engine/data/scores.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr size_t kOpeningRows = 50;
constexpr size_t kMostWordsInAName = 3;
constexpr size_t kFewestRowsToNumber = 8;

std::optional<size_t> words_in(const std::string& cell, std::span<const std::string> labels) {
  if (cell.empty()) return std::nullopt;
  if (parse_score(cell) || std::ranges::find(labels, cell) != labels.end()) return 0;
  return split_at_blanks(cell).size();
}

}  // namespace

std::optional<TableOpening> TableOpening::read(const v1::JobSpec& job, const DataFile& file,
                                               std::span<const std::string> labels) {
  TableOpening opening;
  try {
    std::vector<std::string> notes;
    TableReader reader(file, find_dialect(job, file, /*may_be_one_column=*/true, notes));
    for (Record row; opening.words_.size() < kOpeningRows && reader.next(row);) {
      const std::vector<std::string>& cells = opening.rows_.emplace_back(trimmed(row.cells));
      auto& counts = opening.words_.emplace_back();
      for (const std::string& cell : cells) counts.push_back(words_in(cell, labels));
    }
  } catch (const Error& error) {
    // Reading the file in earnest says what is wrong with it.
    if (error.kind() != ErrorKind::kBadInput) throw;
  }
  if (opening.words_.empty()) return std::nullopt;
  return opening;
}

bool TableOpening::is_evenly_divided() const {
  const size_t width = first_row().size();
  return width > 1 && std::ranges::all_of(words_, [&](auto& row) { return row.size() == width; });
}

bool TableOpening::opens_with_names() const {
  if (looks_like_header(first_row())) return true;
  for (size_t column = 0; column < first_row().size() && words_.size() > 1; ++column) {
    const auto is_code = [&](const auto& row) { return column < row.size() && row[column] == 0U; };
    if (words_[0][column] > 0U && std::all_of(words_.begin() + 1, words_.end(), is_code)) {
      return true;
    }
  }
  return false;
}

bool TableOpening::opens_with_data() const {
  const auto& first = words_.front();
  const size_t most = std::ranges::max(first).value_or(0);
  const bool has_code = std::ranges::count(first, std::optional<size_t>(0)) > 0;
  return !opens_with_names() && (most > kMostWordsInAName || (most > 0 && has_code));
}

bool TableOpening::has_most_words_in(std::span<const size_t> columns) const {
  std::vector<size_t> totals(first_row().size());
  for (const auto& row : words_) {
    for (size_t column = 0; column < std::min(row.size(), totals.size()); ++column) {
      totals[column] += row[column].value_or(0);
    }
  }
  size_t fewest = SIZE_MAX;
  for (const size_t column : columns) {
    if (column >= totals.size()) return false;
    fewest = std::min(fewest, std::exchange(totals[column], 0));
  }
  return fewest > std::ranges::max(totals);
}

bool TableOpening::numbers_rows_in(size_t column) const {
  std::optional<size_t> last;
  for (const std::vector<std::string>& row : rows_) {
    const std::optional<size_t> number =
        column < row.size() ? column_position(row[column]) : std::nullopt;
    if (!number || number <= last) return false;
    last = number;
  }
  return rows_.size() >= kFewestRowsToNumber;
}

}  // namespace berth
