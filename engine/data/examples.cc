#include "engine/data/examples.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "engine/data/dialect.h"
#include "engine/data/json_lines.h"
#include "engine/data/text.h"

namespace berth {
namespace {

// Without the empty fields that trailing delimiters leave.
size_t filled_width(const Record& record) {
  size_t width = record.cells.size();
  while (width > 0 && trim_space(record.cells[width - 1]).empty()) --width;
  return width;
}

// pandas names unnamed columns 0, 1, 2.
bool counts_columns(const Record& record) {
  for (size_t i = 0; i < record.cells.size(); ++i) {
    if (column_position(record.cells[i]) != i) return false;
  }
  return true;
}

}  // namespace

ExampleFile::ExampleFile(const v1::JobSpec& job, DataFile file) : file_(std::move(file)) {
  if (!is_json_lines(job, file_)) {
    settle_table(job);
    return;
  }
  const std::vector<std::string> keys = json_lines_keys(file_);
  width_ = keys.size();
  take_columns(job, keys);
  // JsonLinesReader gives only the cells asked for: the texts, then the label.
  std::iota(columns_.texts.begin(), columns_.texts.end(), 0);
  columns_.label = columns_.texts.size();
}

void ExampleFile::settle_table(const v1::JobSpec& job) {
  dialect_ = find_dialect(job, file_, notes_);
  Record first;
  if (!TableReader(file_, *dialect_).next(first)) bad_input("{} has no rows", file_.name);
  has_header_ = job.has_header() ? job.header() : first_row_is_header(job, first);
  width_ = has_header_ ? filled_width(first) : first.cells.size();
  std::vector<std::string> names;
  for (size_t i = 0; has_header_ && i < width_; ++i) names.emplace_back(trim_space(first.cells[i]));
  take_columns(job, names);
}

// In doubt only when every column is given by position. Then the first row is data if its label
// is a number or is another row's too.
bool ExampleFile::first_row_is_header(const v1::JobSpec& job, const Record& first) {
  const auto is_position = [](const std::string& key) { return column_position(key).has_value(); };
  const size_t label = column_position(job.label_column()).value_or(kMaxColumns);
  if (label >= first.cells.size() || job.text_columns().empty() ||
      !std::ranges::all_of(job.text_columns(), is_position) ||
      is_usual_column_name(first.cells[label]) || counts_columns(first)) {
    return true;
  }
  const std::string_view value = trim_space(first.cells[label]);
  if (value.empty() || parse_decimal(value) || std::ranges::count(job.labels(), value) > 0) {
    return false;
  }
  TableReader reader(file_, dialect_.value_or(Dialect{}));
  for (Record record; reader.next(record);) {
    if (record.cells != first.cells && label < record.cells.size() &&
        trim_space(record.cells[label]) == value) {
      return false;
    }
  }
  notes_.push_back(
      fmt::format("{}: line {} is read as a header, since no other row has the label {}. Set "
                  "`header: false` if it is data.",
                  file_.name, first.line, excerpt(value)));
  return true;
}

void ExampleFile::take_columns(const v1::JobSpec& job, const std::vector<std::string>& names) {
  columns_ = choose_columns(job, file_, names, width_);
  const auto name = [&](size_t column) {
    return names.empty() ? std::to_string(column) : names[column];
  };
  for (const size_t column : columns_.texts) text_names_.push_back(name(column));
  label_name_ = name(columns_.label);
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
    if (repeats(columns_.label, label_name_) && repeats(columns_.texts[0], text_names_[0])) {
      file_.refuse(record.line, "the header appears again; remove it");
    }
    return false;
  }
  const char delimiter = dialect_.value_or(Dialect{}).delimiter;
  const auto [first_text, last_text] = std::ranges::minmax(columns_.texts);
  if (!has_header_ && delimiter == '\t' && columns_.label < first_text && last_text < count) {
    return true;
  }
  file_.refuse(record.line,
               "the row has {} field{}, but the {} has {}. A text that holds {:?} or a line break "
               "must be in quotes",
               count, count == 1 ? "" : "s", has_header_ ? "header" : "first row", width_,
               delimiter);
}

ExampleFile::Findings ExampleFile::read(
    const std::function<void(const TextExample&)>& visit) const {
  std::unique_ptr<RecordReader> reader;
  if (dialect_) {
    reader = std::make_unique<TableReader>(file_, *dialect_);
  } else {
    std::vector<std::string> keys = text_names_;
    keys.push_back(label_name_);
    reader = std::make_unique<JsonLinesReader>(file_, keys);
  }
  Record record;
  if (has_header_) reader->next(record);

  LineTally no_text, no_label, half_pair, uneven;
  bool any = false;
  while (reader->next(record)) {
    if (dialect_ && check_shape(record)) uneven.add(record.line);
    TextExample example{.line = record.line,
                        .first = record.cells[columns_.texts[0]],
                        .label = trim_space(record.cells[columns_.label])};
    if (columns_.texts.size() == 2) example.second = record.cells[columns_.texts[1]];
    const auto blank_texts = std::ranges::count_if(
        columns_.texts, [&](size_t column) { return trim_space(record.cells[column]).empty(); });
    if (blank_texts == std::ssize(columns_.texts)) {
      no_text.add(record.line);
    } else if (example.label.empty()) {
      no_label.add(record.line);
    } else {
      if (blank_texts > 0) half_pair.add(record.line);
      any = true;
      visit(example);
    }
  }
  if (!any) {
    bad_input("{} has no row with both a text in {} and a label in {}", file_.name,
              excerpts(text_names_), excerpt(label_name_));
  }

  Findings findings{.skipped_rows = no_text.count() + no_label.count(), .notes = notes_};
  const auto note = [&](const LineTally& tally, std::string_view action, std::string_view what) {
    if (tally.count() == 0) return;
    findings.notes.push_back(fmt::format("{}: {} {}.", file_.name, action, tally.describe(what)));
  };
  note(no_text, "left out", "with no text");
  note(no_label, "left out", "with no label");
  note(half_pair, "kept", "with only one of the two texts");
  note(uneven, "read by position", "wider or narrower than the first");
  return findings;
}

}  // namespace berth
