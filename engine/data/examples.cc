#include "engine/data/examples.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "engine/data/guesses.h"
#include "engine/data/json_lines.h"
#include "engine/data/layouts.h"
#include "engine/data/text.h"

namespace berth {
namespace {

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

}  // namespace

ExampleFile::ExampleFile(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file,
                         Format format)
    : ExampleSource(job, file), job_(job), needs_(needs) {
  if (format == Format::kTable) {
    settle_table();
    // Predictions are joined to the table by number, and other readers count such rows.
    if (dialect_)
      dialect_->keeps_empty_rows = needs.label == ColumnNeeds::Label::kIgnored && !needs.corpus;
  } else {
    settle_json();
  }
  if (needs.kind == LabelKind::kClassList && !label_name_.empty()) find_vectors();
}

void ExampleFile::settle_json() {
  const std::vector<std::string> keys = json_lines_keys(file_);
  job_.set_format("jsonl");
  const auto open_rows = [&] {
    const auto count = std::min(keys.size(), kMostColumnsToInferFrom);
    auto rows = std::make_unique<JsonLinesReader>(
        file_, std::vector(keys.begin(), keys.begin() + count), std::vector<std::string>());
    rows->accept_any_value();
    return rows;
  };
  take_columns(keys, keys.size(), sample_row(*open_rows()));
  check_for_verdicts(job_, needs_, file_, *open_rows(), keys, keys.size(), columns_);
  // JsonLinesReader gives only the cells asked for: the texts, then the labels.
  std::iota(columns_.texts.begin(), columns_.texts.end(), 0);
  std::iota(columns_.labels.begin(), columns_.labels.end(), columns_.texts.size());
}

void ExampleFile::settle_table() {
  const bool may_be_one_column =
      needs_.label == ColumnNeeds::Label::kIgnored || needs_.texts == ColumnNeeds::Texts::kWords;
  dialect_ = find_dialect(job_, file_, may_be_one_column, notes_);
  TableReader rows(file_, *dialect_);
  Record first;
  if (!rows.next(first)) bad_input("{} has no rows", file_.name);
  if (needs_.texts == ColumnNeeds::Texts::kWords) {
    refuse_table_of_tags(file_, first, sample_row(rows), dialect_->delimiter);
  }
  first.cells = trimmed(first.cells);
  if (first.cells[0] == "sep=" && filled_width(first) == 1) {
    file_.refuse(first.line, "\"sep=\" is a spreadsheet's hint, not a header; remove the line");
  }
  const bool has_header =
      job_.has_header()
          ? job_.header()
          : dialect_->first_line != 0 || is_header(first, job_, needs_, file_, *dialect_, notes_);
  if (has_header && needs_.label == ColumnNeeds::Label::kIgnored &&
      !is_said_to_have_columns(job_, file_)) {
    notes_.push_back(fmt::format("{}: line {} is read as the header, {}.", file_.name, first.line,
                                 excerpts(first.cells)));
  }
  shape_ = {.first = first, .delimiter = dialect_->delimiter};
  if (has_header) shape_.names = {first.cells.begin(), first.cells.begin() + filled_width(first)};
  take_columns(shape_.names, shape_.width(), has_header ? sample_row(rows) : first);
  check_for_verdicts(job_, needs_, file_, *open_records(), shape_.names, shape_.width(), columns_);
}

void ExampleFile::take_columns(const std::vector<std::string>& names, size_t width,
                               const Record& sample) {
  columns_ = choose_columns(job_, needs_, file_, names, width, sample.cells);
  const auto name = [&](size_t column) {
    return names.empty() ? std::to_string(column) : names[column];
  };
  for (const size_t column : columns_.texts) text_names_.push_back(name(column));
  sample_columns_ = text_names_;
  if (columns_.labels.empty()) return;
  if (job_.label_columns().empty()) {
    label_name_ = name(columns_.labels[0]);
    sample_columns_.push_back(label_name_);
  } else if (names.empty() && job_.labels_size() == std::ssize(columns_.labels)) {
    labels_of_columns_ = {job_.labels().begin(), job_.labels().end()};
  } else {
    for (const size_t column : columns_.labels) labels_of_columns_.push_back(name(column));
  }
}

std::unique_ptr<RecordReader> ExampleFile::open_records() const {
  if (dialect_) {
    auto rows = std::make_unique<TableReader>(file_, *dialect_);
    if (Record header; !shape_.names.empty()) rows->next(header);
    return rows;
  }
  std::vector<std::string> keys = text_names_;
  if (!label_name_.empty()) keys.push_back(label_name_);
  keys.insert(keys.end(), labels_of_columns_.begin(), labels_of_columns_.end());
  std::vector<std::string> list_keys;
  if (needs_.texts == ColumnNeeds::Texts::kWords) list_keys = keys;
  if (needs_.kind == LabelKind::kClassList && !label_name_.empty()) list_keys = {label_name_};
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
  if (!record.keys.empty()) {
    file_.refuse(record.line, "words and tags must be lists, and this has an object");
  }
  if (!is_blank(record.cells[0])) {
    file_.refuse(record.line,
                 "{} must be a list of words, not the one text {}. Entities are read as a tag for "
                 "each word, and not as spans of characters",
                 excerpt(text_names_[0]), excerpt(record.cells[0]));
  }
  example.texts = std::move(record.lists[0]);
}

bool ExampleFile::take_labels(const Record& record, TextExample& example) const {
  if (columns_.labels.empty()) return true;
  if (!labels_of_columns_.empty()) return take_label_columns(record, example);
  if (needs_.kind == LabelKind::kTags) return take_tags(record, example);
  if (needs_.kind == LabelKind::kClassList) return take_label_list(record, example);
  const std::string_view cell = trim_space(record.cells[columns_.labels[0]]);
  if (!cell.empty()) example.labels.emplace_back(cell);
  return !cell.empty();
}

Findings ExampleFile::read_rows(const Visitor& visit) const {
  const std::unique_ptr<RecordReader> reader = open_records();
  std::optional<TableScreen> screen;
  if (dialect_) screen.emplace(job_, file_, shape_, columns_);

  LineTally no_text, no_label, lacks_a_text;
  const bool needs_every_text = needs_.compares_texts();
  int64_t kept = 0;
  Record record, next;
  bool more = reader->next(next);
  for (int64_t row = 0; more; ++row) {
    std::swap(record, next);
    more = reader->next(next);
    if (screen && filled_width(record) == 0) {
      no_text.add(record.line);
      continue;
    }
    if (screen && !screen->admits(record, /*is_last=*/!more)) continue;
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
      ++kept;
      visit(example);
    }
  }
  if (kept == 0) {
    bad_input(
        "{} has no row with a text in {}{}", file_.name, excerpts(text_names_),
        columns_.labels.empty()
            ? ""
            : " and a label in " + (label_name_.empty() ? "label_columns" : excerpt(label_name_)));
  }

  Findings findings{.notes = notes_};
  findings.skip(file_, no_text, "with no text");
  findings.skip(file_, no_label, "with no label");
  if (needs_every_text) {
    findings.skip(file_, lacks_a_text, "with one of the texts missing");
  } else {
    findings.note(file_, "kept", lacks_a_text, "with only one of the two texts");
  }
  if (screen) screen->finish(findings);
  return findings;
}

}  // namespace berth
