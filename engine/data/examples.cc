#include "engine/data/examples.h"

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/data/answers.h"
#include "engine/data/columnar.h"
#include "engine/data/guesses.h"
#include "engine/data/json_lines.h"
#include "engine/data/layouts.h"
#include "engine/data/printed_value.h"
#include "engine/data/spans.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr int kRowsToTellWords = 20;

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
  if (needs.has_classes() && !label_name_.empty() && vector_places_.empty()) {
    label_names_ = DeclaredNames(file_, label_name_, dialect_.has_value());
    declared_labels_ = label_names_.names();
  }
}

void ExampleFile::settle_json() {
  const std::vector<std::string>& keys = json_keys_ = json_lines_keys(file_, paths_named_by(job_));
  job_.set_format("jsonl");
  const auto open_rows = [&] {
    const auto count = std::min(keys.size(), kMostColumnsToInferFrom);
    auto rows = std::make_unique<JsonLinesReader>(
        file_, std::vector(keys.begin(), keys.begin() + count), std::vector<std::string>());
    rows->accept_any_value();
    rows->keep_objects();
    return rows;
  };
  take_columns(keys, keys.size(), sample_row(*open_rows()));
  if (is_columnar(file_)) {
    const std::unique_ptr<ColumnarFile> whole = open_columnar(file_);
    whole->select({.needed = keys_read()});
    whole->check();
  }
  check_for_verdicts(job_, needs_, file_, *open_rows(), keys, keys.size(), columns_);
  // JsonLinesReader gives only the cells asked for.
  size_t next = 0;
  for (std::vector<size_t>* kind : {&columns_.texts, &columns_.labels, &columns_.filters}) {
    for (size_t& column : *kind) column = next++;
  }
  if (columns_.group) columns_.group = next++;
  if (columns_.document) columns_.document = next;
}

void ExampleFile::settle_table() {
  const bool may_be_one_column =
      needs_.label == ColumnNeeds::Label::kIgnored || needs_.texts == ColumnNeeds::Texts::kWords;
  dialect_ = find_dialect(job_, file_, may_be_one_column, notes_);
  TableReader rows(file_, *dialect_);
  Record first;
  if (!rows.next(first)) bad_input("{} has no rows", file_.name);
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
    notes_.push_back(note_of_header(file_, first));
  }
  shape_ = {.first = first, .delimiter = dialect_->delimiter};
  if (has_header) shape_.names = {first.cells.begin(), first.cells.begin() + filled_width(first)};
  const Record sample = has_header ? sample_row(rows) : first;
  take_columns(shape_.names, shape_.width(), sample);
  if (needs_.texts == ColumnNeeds::Texts::kWords && !columns_.group) settle_words(sample);
  check_for_verdicts(job_, needs_, file_, *open_records(), shape_.names, shape_.width(), columns_);
}

// A table's row to tag is a text and its spans, or a sentence's words and their tags.
void ExampleFile::settle_words(const Record& sample) {
  const auto is_in = [&](const Record& row, size_t column, const auto& test) {
    return column < row.cells.size() && test(row.cells[column]);
  };
  splits_cells_ = columns_.labels.empty() ? is_words_name(text_names_[0])
                                          : !is_in(sample, columns_.labels[0], looks_like_spans);
  if (!splits_cells_) return;
  const auto holds_several = [](std::string_view cell) {
    return is_printed_list(trim_space(cell)) || is_phrase(cell);
  };
  // A word may have a space in it, but its tag has none.
  const size_t telling = columns_.labels.empty() ? columns_.texts[0] : columns_.labels[0];
  const std::unique_ptr<RecordReader> rows = open_records();
  for (int count = 0; count < kRowsToTellWords; ++count) {
    const Record row = sample_row(*rows);
    if (!columns_.labels.empty() && is_in(row, telling, looks_like_spans)) {
      splits_cells_ = false;
      return;
    }
    if (is_in(row, telling, holds_several)) return;
  }
  refuse_table_of_words(file_, shape_.width(), dialect_->delimiter);
}

void ExampleFile::take_columns(const std::vector<std::string>& names, size_t width,
                               const Record& sample) {
  columns_ = choose_columns(job_, needs_, file_, names, width, sample);
  const auto name = [&](size_t column) {
    return names.empty() ? std::to_string(column) : names[column];
  };
  for (const size_t column : columns_.texts) text_names_.push_back(name(column));
  for (const size_t column : columns_.filters) other_names_.push_back(name(column));
  if (columns_.group) other_names_.push_back(name(*columns_.group));
  if (columns_.document) other_names_.push_back(name(*columns_.document));
  sample_columns_ = text_names_;
  if (columns_.labels.empty()) return;
  if (job_.label_columns().empty() && columns_.labels.size() == 1) {
    label_name_ = name(columns_.labels[0]);
    sample_columns_.push_back(label_name_);
  } else if (names.empty() && job_.labels_size() == std::ssize(columns_.labels)) {
    labels_of_columns_ = {job_.labels().begin(), job_.labels().end()};
  } else {
    for (const size_t column : columns_.labels) labels_of_columns_.push_back(name(column));
  }
}

std::vector<std::string> ExampleFile::keys_read() const {
  std::vector<std::string> keys = text_names_;
  if (!label_name_.empty()) keys.push_back(label_name_);
  keys.insert(keys.end(), labels_of_columns_.begin(), labels_of_columns_.end());
  keys.insert(keys.end(), other_names_.begin(), other_names_.end());
  return keys;
}

std::unique_ptr<RecordReader> ExampleFile::open_records(
    const std::vector<std::string>& kept_keys) const {
  if (dialect_) {
    auto rows = std::make_unique<TableReader>(file_, *dialect_);
    if (Record header; !shape_.names.empty()) rows->next(header);
    return rows;
  }
  std::vector<std::string> keys = keys_read();
  const size_t own = keys.size() - other_names_.size();
  std::vector<std::string> list_keys;
  if (needs_.texts == ColumnNeeds::Texts::kWords && !columns_.group) {
    list_keys = {keys.begin(), keys.begin() + own};
  }
  if (needs_.texts == ColumnNeeds::Texts::kPairOrMore) {
    const size_t end = needs_.kind == LabelKind::kScores ? own : text_names_.size();
    if (!has_labelled_pairs()) list_keys = {keys.begin() + 1, keys.begin() + end};
  }
  const bool lists_labels =
      needs_.kind == LabelKind::kClassList || needs_.kind == LabelKind::kAnswers;
  if (lists_labels && !label_name_.empty()) list_keys = {label_name_};
  // What is only kept may be anything.
  for (const std::string& key : kept_keys) {
    if (std::ranges::count(keys, key) > 0) continue;
    keys.push_back(key);
    list_keys.push_back(key);
  }
  auto rows = std::make_unique<JsonLinesReader>(file_, keys, list_keys);
  if (!kept_keys.empty() || needs_.kind == LabelKind::kTags || needs_.kind == LabelKind::kAnswers ||
      takes_all_as_positives()) {
    rows->keep_objects();
  }
  return rows;
}

bool ExampleFile::has_labelled_pairs() const {
  return needs_.kind != LabelKind::kScores && !label_name_.empty();
}

bool ExampleFile::takes_all_as_positives() const {
  return needs_.texts == ColumnNeeds::Texts::kPairOrMore && columns_.texts.size() == 2 &&
         columns_.labels.empty() && needs_.label != ColumnNeeds::Label::kIgnored;
}

nlohmann::json ExampleFile::row_as_json(const Record& record) const {
  if (!dialect_) return nlohmann::json::parse(record.object);
  nlohmann::json row = nlohmann::json::object();
  for (size_t column = 0; column < std::min(shape_.width(), record.cells.size()); ++column) {
    const bool is_text = std::ranges::count(columns_.texts, column) > 0;
    const std::string name = shape_.names.empty() ? std::to_string(column) : shape_.names[column];
    if (!is_text) row[name] = cell_as_json(record.cells[column]);
  }
  return row;
}

void ExampleFile::take_texts(Record& record, TextExample& example) const {
  if (needs_.texts == ColumnNeeds::Texts::kWords) return take_words(record, example);
  for (const size_t column : columns_.texts) {
    if (needs_.texts == ColumnNeeds::Texts::kPairOrMore && !example.texts.empty()) {
      take_documents(record, column, example);
    } else {
      example.texts.push_back(std::move(record.cells[column]));
    }
  }
  // Offsets count the text as it is in the file.
  if (needs_.texts == ColumnNeeds::Texts::kQuestion) {
    example.id = question_id(row_as_json(record));
  } else if (dialect_) {
    for (std::string& text : example.texts) {
      if (text.find('\r') != std::string::npos) unify_line_breaks(text);
    }
  }
}

void ExampleFile::take_words(Record& record, TextExample& example) const {
  const size_t column = columns_.texts[0];
  if (record.keys.contains(column) || record.nested.contains(column)) {
    file_.refuse(record.line, "{} must be a text or a plain list of words, and this has {}",
                 excerpt(text_names_[0]), record.keys.contains(column) ? "an object" : "more");
  }
  std::string& cell = record.cells[column];
  if (is_blank(cell)) {
    example.texts = std::move(record.lists[column]);
  } else if (auto words = printed_texts(file_, record.line, cell)) {
    example.texts = std::move(*words);
  } else if (splits_cells_) {
    example.texts = split_at_blanks(cell);
  } else {
    example.is_raw_text = true;
    example.texts = {std::move(cell)};
  }
}

// A query with no positive counts as having a blank one.
void ExampleFile::take_documents(Record& record, size_t column, TextExample& example) const {
  const bool are_positives = column == columns_.texts[1];
  if (dialect_ && !has_labelled_pairs()) {
    auto listed = printed_texts(file_, record.line, record.cells[column]);
    if (listed) {
      record.cells[column].clear();
      record.lists[column] = std::move(*listed);
    }
  }
  const auto list = record.lists.find(column);
  if (record.keys.contains(column)) {
    file_.refuse(record.line, "a document must be a text, and this has an object. {}",
                 kHowToReachNested);
  }
  if (list == record.lists.end() || (are_positives && list->second.empty())) {
    return example.texts.push_back(std::move(record.cells[column]));
  }
  example.lists_texts = true;
  if (are_positives) example.positives = std::ssize(list->second);
  if (example.positives > 1 && takes_all_as_positives()) {
    refuse_if_verdicts_on_list(job_, file_, record.line, row_as_json(record), list->second.size());
  }
  std::ranges::move(list->second, std::back_inserter(example.texts));
}

bool ExampleFile::take_labels(const Record& record, TextExample& example) const {
  if (columns_.labels.empty()) return true;
  if (needs_.kind == LabelKind::kScores) return take_scores(record, example);
  if (!labels_of_columns_.empty()) return take_label_columns(record, example);
  if (needs_.kind == LabelKind::kAnswers) {
    return take_answers(job_, file_, row_as_json(record), label_name_, example);
  }
  if (example.is_raw_text) {
    return take_spans(job_, file_, row_as_json(record), label_name_, dialect_.has_value(), example);
  }
  if (needs_.kind == LabelKind::kTags) return take_tags(record, example);
  if (needs_.kind == LabelKind::kClassList) return take_label_list(record, example);
  const std::string_view cell = trim_space(record.cells[columns_.labels[0]]);
  if (!cell.empty()) example.labels.emplace_back(cell);
  return !cell.empty();
}

// `datasets` has -1 for a row with no label, as in a test split.
bool ExampleFile::name_labels(TextExample& example) const {
  if (declared_labels_.empty() || example.labels.empty() || example.is_raw_text) return true;
  const auto is_none = [](const std::string& label) { return canonical_label(label) == "-1"; };
  if (std::ranges::all_of(example.labels, is_none)) return false;
  for (std::string& label : example.labels) {
    if (label_names_.is_miscounted(label)) {
      file_.refuse(example.line, "the label is {}, but the classes {} are numbered from 0",
                   excerpt(label), excerpts(declared_labels_));
    }
    const std::string* name = label_names_.name_of(label);
    // ignore_labels may have its number.
    if (name != nullptr && (label_names_.has(label) || !is_ignored(label))) label = *name;
  }
  return true;
}

Findings ExampleFile::read_rows(const Visitor& visit) const {
  LineTally no_text, no_label, lacks_a_text;
  const bool needs_every_text = needs_.compares_texts();
  int64_t kept = 0;
  const Findings screened = walk(*open_records(), [&](int64_t row, Record& record, bool passes) {
    if (!passes) return;
    if (dialect_ && record.lists.empty() && filled_width(record) == 0)
      return no_text.add(record.line);
    TextExample example{.line = record.line, .row = row};
    take_texts(record, example);
    const auto blank_texts = std::ranges::count_if(example.texts, is_blank);
    if (blank_texts == std::ssize(example.texts)) {
      no_text.add(record.line);
    } else if (blank_texts > 0 && needs_.reads_texts_together) {
      lacks_a_text.add(record.line);
    } else if (!take_labels(record, example) || !name_labels(example)) {
      no_label.add(record.line);
    } else {
      if (blank_texts > 0 && columns_.texts.size() > 1) lacks_a_text.add(record.line);
      if (blank_texts > 0 && needs_every_text) return;
      ++kept;
      visit(example);
    }
  });
  if (kept == 0 && !file_.is_part) {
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
  findings.skipped_rows += screened.skipped_rows;
  findings.notes.insert(findings.notes.end(), screened.notes.begin(), screened.notes.end());
  return findings;
}

}  // namespace berth
