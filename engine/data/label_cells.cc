// How ExampleFile takes tags, scores and lists of labels from a row's cells.

#include <algorithm>
#include <set>

#include "engine/data/examples.h"
#include "engine/data/printed_value.h"
#include "engine/data/scores.h"
#include "engine/data/text.h"

namespace berth {
namespace {

std::optional<bool> parse_indicator(std::string_view text) {
  const double number = parse_decimal(text).value_or(-1);
  if (number == 0 || number == 1) return number == 1;
  return parse_truth(text);
}

bool are_indicators(const std::vector<std::string>& items) {
  return std::ranges::all_of(items,
                             [](const auto& item) { return parse_indicator(item).has_value(); });
}

// Of 0 and 1, or of -1 and 1. As a list of labels it would name one twice.
bool looks_like_vector(const std::vector<std::string>& items) {
  std::set<double> values;
  for (const std::string& item : items) {
    const std::optional<bool> applies = parse_indicator(item);
    if (!applies && parse_decimal(item) != -1) return false;
    values.insert(applies ? static_cast<double>(*applies) : -1);
  }
  return values.size() < items.size();
}

// The keys and values of an object as JSON or Python prints it, such as {'a': 0, 'b': 1}. False for
// any other cell.
bool split_printed_object(std::string_view cell, std::vector<std::string>& keys,
                          std::vector<std::string>& values) {
  if (!cell.starts_with('{') || !is_printed_list(cell)) return false;
  for (const std::string& member : split_at(cell.substr(1, cell.size() - 2), ",")) {
    const size_t colon = member.rfind(':');
    if (colon == std::string::npos) return false;
    const std::string_view key = trim_space(std::string_view(member).substr(0, colon));
    if (key.size() < 3 || key.front() != key.back() || key.find_first_of("\"'") != 0) return false;
    keys.emplace_back(key.substr(1, key.size() - 2));
    values.emplace_back(trim_space(std::string_view(member).substr(colon + 1)));
  }
  return true;
}

}  // namespace

std::vector<std::string> ExampleFile::list_items(const Record& record) const {
  const auto list = record.lists.find(columns_.labels[0]);
  if (list == record.lists.end()) {
    return split_labels(record.cells[columns_.labels[0]], job_.label_separator());
  }
  std::vector<std::string> items = trimmed(list->second);
  if (std::ranges::count(items, "") > 0) {
    file_.refuse(record.line, "the list {} has an empty item", excerpt(label_name_));
  }
  return items;
}

bool ExampleFile::take_tags(const Record& record, TextExample& example) const {
  const std::string_view cell = trim_space(record.cells[columns_.labels[0]]);
  const bool is_list = record.lists.contains(columns_.labels[0]);
  if (record.nested.contains(columns_.labels[0]) || !record.keys.empty()) {
    file_.refuse(record.line,
                 "{} must be a plain list with a tag for each word. If it has spans of characters, "
                 "give the text that they count in, and name that in text_columns",
                 excerpt(label_name_));
  }
  if (!is_list && cell.empty()) return false;
  const bool is_printed = dialect_ && is_printed_list(cell);
  if (is_list) {
    example.labels = list_items(record);
  } else if (auto tags = printed_texts(file_, record.line, cell)) {
    example.labels = trimmed(std::move(*tags));
  } else if (dialect_) {
    example.labels = is_printed ? split_labels(cell, ",") : split_at_blanks(cell);
  }
  if (example.labels.size() != example.texts.size()) {
    file_.refuse(
        record.line, "{} must be a list with a tag for each of the {} words, but it has {}",
        excerpt(label_name_), example.texts.size(),
        example.labels.empty() && !is_list ? excerpt(cell) : std::to_string(example.labels.size()));
  }
  return true;
}

bool ExampleFile::take_scores(const Record& record, TextExample& example) const {
  const bool are_apart =
      columns_.labels.size() > 1 && columns_.labels.size() + 1 == columns_.texts.size();
  for (size_t i = 0; i < columns_.labels.size(); ++i) {
    const size_t column = columns_.labels[i];
    const std::string_view cell = trim_space(record.cells[column]);
    std::vector<std::string> scores = {std::string(cell)};
    if (record.lists.contains(column)) scores = trimmed(record.lists.at(column));
    if (is_printed_list(cell)) scores = split_labels(cell, ",");
    if (std::ranges::count(scores, "") > 0) return false;
    if (are_apart) {
      const auto list = record.lists.find(columns_.texts[i + 1]);
      const size_t documents = list == record.lists.end() ? 1 : list->second.size();
      if (scores.size() != documents) {
        file_.refuse(record.line, "{} has {} scores, but goes with {}, which has {} documents",
                     excerpt(labels_of_columns_[i]), scores.size(), excerpt(text_names_[i + 1]),
                     documents);
      }
    }
    for (const std::string& score : scores) {
      const std::optional<bool> truth = parse_truth(score);
      example.labels.push_back(!truth ? score : *truth ? "1" : "0");
    }
  }
  return !example.labels.empty();
}

// [0, 1] is also the list of two labels, so only the whole file can tell.
void ExampleFile::find_vectors() {
  const std::unique_ptr<RecordReader> rows = open_records();
  const size_t column = columns_.labels[0];
  size_t length = 0;
  bool may_be_lists = true;
  for (Record record; rows->next(record);) {
    if (record.cells.size() <= column || !record.keys.empty()) return;
    const std::vector<std::string> items = list_items(record);
    const bool is_unlabelled = is_blank(record.cells[column]) && !record.lists.contains(column);
    if (is_unlabelled || std::ranges::any_of(items, [&](auto& item) { return is_ignored(item); }))
      continue;
    if (items.size() < 2 || !are_indicators(items) || (length != 0 && items.size() != length))
      return;
    length = items.size();
    may_be_lists &= items == std::vector<std::string>{"0", "1"};
  }
  for (size_t place = 0; place < length && !may_be_lists; ++place)
    vector_places_.push_back(std::to_string(place));
}

bool ExampleFile::take_label_list(const Record& record, TextExample& example) const {
  const size_t column = columns_.labels[0];
  const std::string_view cell = trim_space(record.cells[column]);
  if (record.keys.contains(column)) {
    return take_indicators(record.line, trimmed(record.keys.at(column)),
                           trimmed(record.lists.at(column)), example);
  }
  if (std::vector<std::string> keys, values; split_printed_object(cell, keys, values)) {
    return take_indicators(record.line, keys, values, example);
  }
  // JSON has null for a row that is unlabelled, and [] for one to which no label applies.
  if (cell.empty() && !record.lists.contains(column))
    return dialect_ && is_empty_label_none(record.line);
  const std::vector<std::string> items = list_items(record);
  if (!vector_places_.empty() && items.size() == vector_places_.size()) {
    return take_indicators(record.line, vector_places_, items, example);
  }
  if (looks_like_vector(items)) {
    file_.refuse(record.line,
                 "{} seems to have a value for each of {} labels. Give every row a 0 or a 1 for "
                 "each, or list only the labels that apply",
                 excerpt(label_name_), items.size());
  }
  example.labels = items;
  example.has_list = record.lists.contains(column) || is_printed_list(cell);
  return true;
}

bool ExampleFile::take_label_columns(const Record& record, TextExample& example) const {
  std::vector<std::string> values;
  values.reserve(columns_.labels.size());
  for (const size_t column : columns_.labels) values.emplace_back(trim_space(record.cells[column]));
  return take_indicators(record.line, labels_of_columns_, values, example);
}

bool ExampleFile::take_indicators(int64_t line, const std::vector<std::string>& labels,
                                  const std::vector<std::string>& values,
                                  TextExample& example) const {
  for (size_t i = 0; i < labels.size(); ++i) {
    if (is_ignored(values[i])) {
      example.labels = {values[i]};  // By which read() leaves the row out.
      return true;
    }
    if (values[i].empty() && !is_empty_label_none(line)) return false;
    const std::optional<bool> applies = values[i].empty() ? false : parse_indicator(values[i]);
    if (!applies || labels[i].empty()) {
      file_.refuse(line,
                   "the label {} has {}, where 0 or 1 is needed. If that marks a row with no "
                   "label, list it in ignore_labels",
                   excerpt(labels[i]), excerpt(values[i]));
    }
    (*applies ? example.labels : example.other_labels).push_back(labels[i]);
  }
  return true;
}

bool ExampleFile::is_empty_label_none(int64_t line) const {
  if (!job_.has_empty_labels()) {
    file_.refuse(line,
                 "a label's cell is empty. Set `empty_labels: none` if that means that it does not "
                 "apply, or `empty_labels: skip` if the row was never labelled");
  }
  return job_.empty_labels() == "none";
}

}  // namespace berth
