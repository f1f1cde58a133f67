#include <algorithm>
#include <map>
#include <span>

#include "engine/data/guesses.h"
#include "engine/data/scores.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr size_t kMostTitleRows = 20;

bool is_score(const std::string& cell) { return parse_score(cell).has_value(); }
bool is_sentence(const std::string& cell) { return split_at_blanks(cell).size() > 3; }
bool has_delimiter(const std::string& cell) { return cell.find_first_of(kDelimiters) != cell.npos; }
bool is_position(const std::string& key) { return column_position(key).has_value(); }

// A title need not follow the rules for quotes, and the rows end where one is broken.
std::vector<Record> opening_rows(const DataFile& file, const Dialect& dialect) {
  std::vector<Record> rows;
  TableReader reader(file, dialect);
  try {
    for (Record row; rows.size() <= kMostTitleRows && reader.next(row);) {
      rows.push_back({.line = row.line, .cells = trimmed(row.cells)});
    }
  } catch (const QuotingError&) {
    return rows;
  }
  return rows;
}

int64_t filled_cells(const Record& row) {
  return std::ssize(row.cells) - std::ranges::count(row.cells, "");
}

bool names_columns(const Record& row, const v1::JobSpec& job) {
  std::vector<std::string> names(job.text_columns().begin(), job.text_columns().end());
  if (names.empty() && job.has_label_column()) names.push_back(job.label_column());
  if (names.empty()) names.assign(job.label_columns().begin(), job.label_columns().end());
  std::erase_if(names, is_position);
  if (names.empty()) {
    return (looks_like_header(row.cells) || is_tagging_header(row.cells) ||
            std::ranges::any_of(row.cells, is_likely_label_name)) &&
           std::ranges::none_of(row.cells, is_score) &&
           std::ranges::none_of(row.cells, is_sentence) &&
           std::ranges::none_of(row.cells, has_delimiter);
  }
  std::vector<std::string> cells(row.cells.size());
  std::ranges::transform(row.cells, cells.begin(), fold_case);
  return std::ranges::all_of(names, [&](const std::string& name) {
    return std::ranges::count(cells, fold_case(trim_space(name))) > 0;
  });
}

[[noreturn]] void refuse_unplain_header(const DataFile& file, const Record& first) {
  file.refuse(first.line,
              "it is not plain whether {} is a header or data; set header to true or false",
              excerpts(first.cells));
}

// pandas names unnamed columns 0, 1, 2.
bool counts_columns(std::span<const std::string> cells) {
  for (size_t i = 0; i < cells.size(); ++i) {
    if (column_position(cells[i]) != i) return false;
  }
  return true;
}

// Beside pandas' index, each such name is also another column's position. ",0" may be a row that
// has only a label.
bool counts_columns_after_index(const Record& first, const ColumnNeeds& needs) {
  const size_t least = needs.label == ColumnNeeds::Label::kRequired ? 3 : 2;
  return first.cells.size() >= least && first.cells[0].empty() &&
         counts_columns(std::span(first.cells).subspan(1));
}

// The job's, or the one that would be inferred were `first` a header. kMaxColumns for neither.
size_t label_position(const Record& first, const v1::JobSpec& job, const ColumnNeeds& needs) {
  if (job.has_label_column()) return column_position(job.label_column()).value_or(kMaxColumns);
  if (!job.label_columns().empty())
    return column_position(job.label_columns(0)).value_or(kMaxColumns);
  if (needs.label != ColumnNeeds::Label::kRequired || job.text_columns().empty()) {
    return kMaxColumns;
  }
  std::vector<size_t> left;
  for (size_t column = 0; column < first.cells.size(); ++column) {
    const bool is_text = std::ranges::count(job.text_columns(), column, column_position) > 0;
    if (!is_text && !is_id_name(first.cells[column])) left.push_back(column);
  }
  return left.size() == 1 ? left[0] : kMaxColumns;
}

// Of a first row whose label no other row has. That is no accident if the others all have a number
// in a column where it has none, or if they are several and each label of theirs recurs.
bool stands_apart(const Record& first, size_t label, TableReader rows) {
  constexpr int64_t kManyRows = 6;
  constexpr int64_t kRowsRead = 10000;
  std::vector<bool> only_numbers(first.cells.size(), true);
  std::map<std::string, int64_t> counts;
  int64_t count = 0;
  for (Record row; count < kRowsRead && rows.next(row);) {
    if (row.line == first.line || row.cells.size() < first.cells.size()) continue;
    ++count;
    ++counts[shortened(trim_space(row.cells[label]))];
    for (size_t i = 0; i < only_numbers.size(); ++i) {
      const std::string cell(trim_space(row.cells[i]));
      only_numbers[i] = only_numbers[i] && (is_score(cell) || (cell.empty() && i == label));
    }
  }
  for (size_t i = 0; i < only_numbers.size(); ++i) {
    if (count > 0 && only_numbers[i] && !is_score(first.cells[i])) return true;
  }
  return count >= kManyRows &&
         std::ranges::none_of(counts, [](const auto& entry) { return entry.second == 1; });
}

// With no label to go by, a row is a header if it has usual names and data if it has a number.
bool unlabelled_row_is_header(const Record& first, const v1::JobSpec& job, const DataFile& file) {
  if (looks_like_header(first.cells) ||
      (job.has_label_column() && std::ranges::count(first.cells, job.label_column()) > 0)) {
    return true;
  }
  if (std::ranges::any_of(first.cells, is_score)) return false;
  const bool columns_need_names = job.text_columns().empty() && first.cells.size() > 1;
  if (columns_need_names && std::ranges::none_of(first.cells, is_sentence)) return true;
  refuse_unplain_header(file, first);
}

}  // namespace

int64_t header_below_title(const v1::JobSpec& job, const DataFile& file) {
  if (job.has_header() && !job.header()) return 0;
  int64_t line = 0;
  for (const char delimiter : job.has_delimiter() ? job.delimiter() : std::string(kDelimiters)) {
    const std::vector<Record> rows = opening_rows(
        file, {.delimiter = delimiter, .quoted = job.quoting() != "none", .quote = quote_of(job)});
    const auto header = std::ranges::find_if(rows, [&](const Record& row) {
      // A lone name is the header of a lone column only at the top.
      return (&row == rows.data() || filled_cells(row) > 1) && names_columns(row, job);
    });
    if (header == rows.end()) continue;
    if (header == rows.begin()) return 0;
    if (header + 1 != rows.end() && std::ssize(header[1].cells) < filled_cells(*header)) continue;
    const auto is_title = [&](const Record& row) {
      return filled_cells(row) < filled_cells(*header);
    };
    if (std::all_of(rows.begin(), header, is_title)) {
      if (line == 0 || header->line < line) line = header->line;
    } else if (!job.has_header() &&
               std::ranges::count_if(header->cells, is_usual_column_name) > 1 &&
               header->cells[0] != header->cells[1]) {
      file.refuse(header->line,
                  "this looks like the header, but the rows above it are too wide for a title. "
                  "Remove them, or set header if this is data");
    }
  }
  return line;
}

std::string note_of_header(const DataFile& file, const Record& first) {
  return fmt::format("{}: line {} is read as the header, {}.", file.name, first.line,
                     excerpts(first.cells));
}

// In doubt only when no column is given by name. Then the first row is data if its label is a
// number or is another row's too.
bool is_header(const Record& first, const v1::JobSpec& job, const ColumnNeeds& needs,
               const DataFile& file, const Dialect& dialect, std::vector<std::string>& notes) {
  if (!std::ranges::all_of(job.text_columns(), is_position)) return true;
  if (counts_columns(first.cells)) return true;
  if (!job.text_columns().empty() && counts_columns_after_index(first, needs)) {
    file.refuse(first.line,
                "this looks like the header that pandas gives to an index and unnamed columns. Set "
                "`header: true` and give the columns by these numbers, or `header: false` if it "
                "is data");
  }
  const size_t label = label_position(first, job, needs);
  if (label >= first.cells.size()) {
    return needs.label == ColumnNeeds::Label::kRequired ||
           unlabelled_row_is_header(first, job, file);
  }
  const bool infers_a_column = job.text_columns().empty() || !job.has_label_column();
  if (is_usual_column_name(first.cells[label]) ||
      (infers_a_column && looks_like_header(first.cells))) {
    return true;
  }

  const auto label_of = [&](const Record& record) {
    const std::string_view cell =
        label < record.cells.size() ? trim_space(record.cells[label]) : "";
    if (!job.has_label_separator()) return std::string(cell);
    const std::vector<std::string> labels = split_labels(cell, job.label_separator());
    return labels.empty() ? "" : labels[0];
  };
  TableReader reader(file, dialect);
  Record labelled;
  while (label_of(labelled).empty()) {
    if (!reader.next(labelled)) return false;
  }
  const std::string value = label_of(labelled);
  if (is_score(value) || std::ranges::count(job.labels(), value) > 0) return false;
  for (Record record; reader.next(record);) {
    if (label_of(record) == value && trimmed(record.cells) != trimmed(labelled.cells)) return false;
  }
  if (labelled.line != first.line) {
    // Rows with no label are usual in a list of labels, and in a file to predict on.
    if (needs.label != ColumnNeeds::Label::kRequired || job.has_label_separator()) return false;
    file.refuse(labelled.line,
                "this may be a header below a title, since no other row has the label {}. Give "
                "the columns by these names, or set `header: false` if it is data",
                excerpt(value));
  }
  const bool has_usual_names = is_likely_label_name(value) || looks_like_header(first.cells);
  if (std::ranges::any_of(first.cells, is_sentence) ||
      (!has_usual_names && !stands_apart(first, label, TableReader(file, dialect)))) {
    refuse_unplain_header(file, first);
  }
  notes.push_back(note_of_header(file, first));
  return true;
}

}  // namespace berth
