#include "engine/data/examples.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "engine/data/guesses.h"
#include "engine/data/json_lines.h"
#include "engine/data/text.h"

namespace berth {
namespace {

// Without the empty fields that trailing delimiters leave.
size_t filled_width(const Record& record) {
  size_t width = record.cells.size();
  while (width > 0 && is_blank(record.cells[width - 1])) --width;
  return width;
}

// Windows turns the line breaks within a table's texts into CRLF along with the others.
void unify_line_breaks(std::string& text) {
  size_t kept = 0;
  for (const char byte : text) {
    while (byte == '\n' && kept > 0 && text[kept - 1] == '\r') --kept;
    text[kept++] = byte;
  }
  text.resize(kept);
}

// Empty if there is no row, or none that can be read. Reading in earnest says why.
Record sample_row(RecordReader& rows) {
  Record sample;
  try {
    return rows.next(sample) ? sample : Record();
  } catch (const Error&) {
    return {};
  }
}

// As in [0, 1, 0]. Read as a list of labels, that would be the classes 0 and 1.
bool are_indicators(const std::vector<std::string>& labels) {
  return std::ranges::all_of(labels, [](const std::string& label) {
    const double number = parse_decimal(label).value_or(-1);
    return number == 0 || number == 1 || label == "true" || label == "false";
  });
}

}  // namespace

ExampleFile::ExampleFile(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file,
                         Format format)
    : ExampleSource(file), job_(job), needs_(needs) {
  if (format == Format::kTable) {
    settle_table();
    // Predictions are joined to the table by number, and other readers count such rows.
    if (dialect_)
      dialect_->keeps_empty_rows = needs.label == ColumnNeeds::Label::kIgnored && !needs.corpus;
  } else {
    settle_json();
  }
}

void ExampleFile::settle_json() {
  const std::vector<std::string> keys = json_lines_keys(file_);
  width_ = keys.size();
  job_.set_format("jsonl");
  const auto open_rows = [&] {
    const auto count = std::min(keys.size(), kMostColumnsToInferFrom);
    auto rows = std::make_unique<JsonLinesReader>(
        file_, std::vector(keys.begin(), keys.begin() + count), std::vector<std::string>());
    rows->accept_any_value();
    return rows;
  };
  take_columns(keys, sample_row(*open_rows()));
  if (takes_rows_as_matches()) {
    check_for_unnamed_labels(job_, needs_, file_, *open_rows(), keys, width_, columns_.texts,
                             notes_);
  }
  // JsonLinesReader gives only the cells asked for: the texts, then the label.
  std::iota(columns_.texts.begin(), columns_.texts.end(), 0);
  if (columns_.label) columns_.label = columns_.texts.size();
}

void ExampleFile::settle_table() {
  if (needs_.texts == ColumnNeeds::Texts::kWords) {
    bad_input(
        "{} is taken for a table, but {} reads CoNLL or JSON Lines. If it has a "
        "word and its tag on each line, parted by a tab or a space, set `format: conll`",
        file_.name, job_.task());
  }
  dialect_ = find_dialect(job_, file_, needs_.label == ColumnNeeds::Label::kIgnored, notes_);
  TableReader rows(file_, *dialect_);
  Record first;
  if (!rows.next(first)) bad_input("{} has no rows", file_.name);
  first.cells = trimmed(first.cells);
  if (first.cells[0] == "sep=" && filled_width(first) == 1) {
    file_.refuse(first.line, "\"sep=\" is a spreadsheet's hint, not a header; remove the line");
  }
  has_header_ = job_.has_header() ? job_.header()
                                  : dialect_->first_line != 0 ||
                                        is_header(first, job_, needs_, file_, *dialect_, notes_);
  if (has_header_ && needs_.label == ColumnNeeds::Label::kIgnored &&
      !is_said_to_have_columns(job_, file_)) {
    notes_.push_back(fmt::format(
        "{}: line {} is read as a table's header, {}. Set `format: text` if it is text.",
        file_.name, first.line, excerpts(first.cells)));
  }
  width_ = has_header_ ? filled_width(first) : first.cells.size();
  const std::vector names(first.cells.begin(), first.cells.begin() + (has_header_ ? width_ : 0));
  take_columns(names, has_header_ ? sample_row(rows) : first);
  if (takes_rows_as_matches()) {
    check_for_unnamed_labels(job_, needs_, file_, *open_records(), names, width_, columns_.texts,
                             notes_);
  }
}

void ExampleFile::take_columns(const std::vector<std::string>& names, const Record& sample) {
  columns_ = choose_columns(job_, needs_, file_, names, width_, sample.cells);
  const auto name = [&](size_t column) {
    return names.empty() ? std::to_string(column) : names[column];
  };
  for (const size_t column : columns_.texts) text_names_.push_back(name(column));
  if (columns_.label) label_name_ = name(*columns_.label);
}

// A missing or extra delimiter moves every field after it, so a row of the wrong width cannot be
// trusted. The exception is a headerless tab-separated file whose label comes before its texts:
// some, such as the STS benchmark, end a few rows with remarks.
bool ExampleFile::check_shape(const Record& record) const {
  const size_t count = record.cells.size();
  if (count >= width_ && filled_width(record) <= width_) {
    const auto repeats = [&](size_t column, const std::string& name) {
      return has_header_ && trim_space(record.cells[column]) == name;
    };
    const bool repeats_another =
        columns_.label ? repeats(*columns_.label, label_name_)
                       : text_names_.size() > 1 && repeats(columns_.texts[1], text_names_[1]);
    if (repeats_another && repeats(columns_.texts[0], text_names_[0])) {
      file_.refuse(record.line, "the header appears again; remove it");
    }
    return false;
  }
  const char delimiter = dialect_.value_or(Dialect{}).delimiter;
  const auto [first_text, last_text] = std::ranges::minmax(columns_.texts);
  if (!has_header_ && delimiter == '\t' && columns_.label.value_or(0) < first_text &&
      last_text < count) {
    return true;
  }
  std::string_view naming;
  if (has_header_ && count > width_) {
    const bool is_numbered = count == width_ + 1 && column_position(trim_space(record.cells[0]));
    naming = is_numbered ? ", and every column needs a name, even the row numbers that R's "
                           "write.table adds"
                         : ", and every column needs a name";
  }
  file_.refuse(record.line,
               "the row has {} field{}, but the {} has {}. A text that holds {:?} or a line break "
               "must be in quotes{}. The row is {}",
               count, count == 1 ? "" : "s", has_header_ ? "header" : "first row", width_,
               delimiter, naming, excerpts(record.cells));
}

std::unique_ptr<RecordReader> ExampleFile::open_records() const {
  if (dialect_) {
    auto rows = std::make_unique<TableReader>(file_, *dialect_);
    if (Record header; has_header_) rows->next(header);
    return rows;
  }
  std::vector<std::string> keys = text_names_;
  if (columns_.label) keys.push_back(label_name_);
  std::vector<std::string> list_keys;
  if (needs_.texts == ColumnNeeds::Texts::kWords) list_keys = keys;
  if (columns_.label && job_.has_label_separator()) list_keys = {label_name_};
  return std::make_unique<JsonLinesReader>(file_, keys, list_keys);
}

void ExampleFile::take_texts(Record& record, TextExample& example) const {
  if (needs_.texts != ColumnNeeds::Texts::kWords) {
    for (const size_t column : columns_.texts) {
      std::string& text = example.texts.emplace_back(std::move(record.cells[column]));
      if (dialect_ && text.find('\r') != std::string::npos) unify_line_breaks(text);
    }
    return;
  }
  if (!is_blank(record.cells[0])) {
    file_.refuse(record.line, "{} must be a list of words, not the one text {}",
                 excerpt(text_names_[0]), excerpt(record.cells[0]));
  }
  example.texts = std::move(record.lists[0]);
}

bool ExampleFile::take_labels(Record& record, TextExample& example) const {
  if (!columns_.label) return true;
  const std::string_view cell = trim_space(record.cells[*columns_.label]);
  const bool is_list = record.lists.contains(*columns_.label);
  // An empty cell of a table is an empty list, if a list is wanted. JSON has [] for that.
  if (cell.empty() && !is_list && !(dialect_ && job_.has_label_separator())) return false;
  std::vector<std::string>& labels = example.labels;
  if (is_list) {
    for (const std::string& item : record.lists[*columns_.label])
      labels.emplace_back(trim_space(item));
    if (std::ranges::count(labels, "") > 0) {
      file_.refuse(record.line, "the list {} has an empty item", excerpt(label_name_));
    }
  } else if (job_.has_label_separator()) {
    labels = split_labels(cell, job_.label_separator());
  } else {
    labels.emplace_back(cell);
  }

  if (needs_.texts == ColumnNeeds::Texts::kWords &&
      (!is_list || labels.size() != example.texts.size())) {
    file_.refuse(record.line,
                 "{} must be a list with a tag for each of the {} words, but it has {}",
                 excerpt(label_name_), example.texts.size(),
                 is_list ? std::to_string(labels.size()) : excerpt(cell));
  }
  if (job_.has_label_separator() && labels.size() > 2 && are_indicators(labels)) {
    file_.refuse(
        record.line,
        "{} has a 0 or a 1 for every class. List only the labels that apply, by name or by number",
        excerpt(label_name_));
  }
  return true;
}

Findings ExampleFile::read(const Visitor& visit) const {
  const std::unique_ptr<RecordReader> reader = open_records();
  std::optional<TotalsWatch> watch;
  if (dialect_ && columns_.label) watch.emplace(*columns_.label);

  LineTally no_text, no_label, lacks_a_text, no_labels_apply, uneven, totals, like_totals;
  const bool needs_every_text = needs_.compares_texts();
  int64_t kept = 0;
  int64_t indicator_pairs = 0;
  Record record, next;
  bool more = reader->next(next);
  for (int64_t row = 0; more; ++row) {
    std::swap(record, next);
    more = reader->next(next);
    if (dialect_ && filled_width(record) == 0) {
      no_text.add(record.line);
      continue;
    }
    if (dialect_ && check_shape(record)) uneven.add(record.line);
    const RowKind kind = watch ? watch->judge(record, !more) : RowKind::kData;
    if (kind == RowKind::kDoubtful) like_totals.add(record.line);
    if (kind == RowKind::kTotals) {
      totals.add(record.line);
      continue;
    }
    TextExample example{.line = record.line, .row = row};
    take_texts(record, example);
    const auto blank_texts = std::ranges::count_if(example.texts, is_blank);
    if (blank_texts == std::ssize(example.texts)) {
      no_text.add(record.line);
    } else if (!take_labels(record, example)) {
      no_label.add(record.line);
    } else {
      if (blank_texts > 0 && columns_.texts.size() > 1) lacks_a_text.add(record.line);
      if (blank_texts > 0 && needs_every_text) continue;
      if (columns_.label && example.labels.empty()) no_labels_apply.add(record.line);
      ++kept;
      if (example.labels.size() == 2 && are_indicators(example.labels)) ++indicator_pairs;
      visit(example);
    }
  }
  if (kept == 0 && !columns_.label) {
    bad_input("{} has no row with a text in {}", file_.name, excerpts(text_names_));
  } else if (kept == 0) {
    bad_input("{} has no row with both a text in {} and a label in {}", file_.name,
              excerpts(text_names_), excerpt(label_name_));
  }
  // One [0, 1] may well be a list of labels, but not in every row.
  if (job_.has_label_separator() && kept > 1 && indicator_pairs == kept) {
    bad_input(
        "{}: {} has a 0 or a 1 for each of two classes. List only the labels that apply, by name "
        "or by number",
        file_.name, excerpt(label_name_));
  }

  Findings findings{.notes = notes_};
  findings.skip(file_, no_text, "with no text");
  findings.skip(file_, no_label, "with no label");
  findings.skip(file_, totals, "of totals");
  findings.note(file_, "read as data", like_totals, "that may be a spreadsheet's totals");
  if (needs_every_text) {
    findings.skip(file_, lacks_a_text, "with one of the texts missing");
  } else {
    findings.note(file_, "kept", lacks_a_text, "with only one of the two texts");
  }
  findings.note(file_, "kept", no_labels_apply, "to which none of the labels applies");
  findings.note(file_, "read by position", uneven, "wider or narrower than the first");
  return findings;
}

}  // namespace berth
