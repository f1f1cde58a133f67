#include "engine/data/examples.h"

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "engine/data/answers.h"
#include "engine/data/guesses.h"
#include "engine/data/json_lines.h"
#include "engine/data/layouts.h"
#include "engine/data/spans.h"
#include "engine/data/text.h"

namespace berth {
namespace {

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
    TableReader ahead(file_, *dialect_);
    sample_row(ahead);
    const Record second = sample_row(ahead);
    if (!has_raw_texts(first, second))
      refuse_table_of_tags(file_, first, second, dialect_->delimiter);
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

// A table to tag may instead have a row for each word, or a list of words in a cell.
bool ExampleFile::has_raw_texts(const Record& first, const Record& second) const {
  if (needs_.label != ColumnNeeds::Label::kIgnored) {
    return std::ranges::any_of(second.cells, looks_like_spans);
  }
  return std::ranges::none_of(trimmed(first.cells), is_words_name);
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
  if (job_.label_columns().empty() && columns_.labels.size() == 1) {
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
  if (needs_.texts == ColumnNeeds::Texts::kPairOrMore) {
    const size_t end = needs_.kind == LabelKind::kScores ? keys.size() : text_names_.size();
    const bool are_pairs = needs_.kind != LabelKind::kScores && !label_name_.empty();
    if (!are_pairs) list_keys = {keys.begin() + 1, keys.begin() + end};
  }
  const bool lists_labels =
      needs_.kind == LabelKind::kClassList || needs_.kind == LabelKind::kAnswers;
  if (lists_labels && !label_name_.empty()) list_keys = {label_name_};
  auto rows = std::make_unique<JsonLinesReader>(file_, keys, list_keys);
  if (needs_.kind == LabelKind::kTags || needs_.kind == LabelKind::kAnswers ||
      takes_all_as_positives()) {
    rows->keep_objects();
  }
  return rows;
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
  example.is_raw_text = !is_blank(record.cells[column]);
  if (example.is_raw_text) {
    refuse_if_list_of_texts(file_, record.line, record.cells[column]);
    example.texts = {std::move(record.cells[column])};
  } else {
    example.texts = std::move(record.lists[column]);
  }
}

// A query with no positive counts as having a blank one.
void ExampleFile::take_documents(Record& record, size_t column, TextExample& example) const {
  const bool are_positives = column == columns_.texts[1];
  const auto list = record.lists.find(column);
  if (record.keys.contains(column)) {
    file_.refuse(record.line, "a document must be a text, and this has an object. {}",
                 kHowToFlatten);
  }
  if (list == record.lists.end() || (are_positives && list->second.empty())) {
    if (dialect_ && !are_positives)
      refuse_if_list_of_texts(file_, record.line, record.cells[column]);
    return example.texts.push_back(std::move(record.cells[column]));
  }
  example.lists_texts = true;
  if (are_positives) example.positives = std::ssize(list->second);
  if (example.positives > 1 && takes_all_as_positives()) {
    refuse_if_verdicts_on_list(job_, file_, record, list->second.size());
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
    } else if (blank_texts > 0 && needs_.reads_texts_together) {
      lacks_a_text.add(record.line);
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
