// How ExampleFile's records become its rows.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "common/json_text.h"
#include "engine/data/examples.h"
#include "engine/data/row_filter.h"

namespace berth {
namespace {

// Gathers rows of one word each into records whose words and tags are lists. A sentence is a run of
// rows with one id, which only its first need have. The other columns are that first row's.
class SentenceGatherer {
 public:
  SentenceGatherer(const DataFile& file, const Columns& columns, size_t id_column,
                   std::function<void(Record&)> visit)
      : file_(file),
        id_column_(id_column),
        document_column_(columns.document),
        visit_(std::move(visit)),
        listed_(columns.texts) {
    listed_.insert(listed_.end(), columns.labels.begin(), columns.labels.end());
  }

  void add(Record& word) {
    const bool is_new_document =
        document_column_ && moves_on(word.cells[*document_column_], document_);
    if (moves_on(word.cells[id_column_], id_) || is_new_document) {
      end_sentence();
      if (some_ids_.size() < kIdsKept) {
        ids_recur_ |= !some_ids_.emplace(shortened(document_), shortened(id_)).second;
      }
    }
    if (!sentence_) sentence_ = word;
    for (const size_t column : listed_) {
      bytes_ += word.cells[column].size() + 1;
      sentence_->lists[column].push_back(std::move(word.cells[column]));
      sentence_->cells[column].clear();
    }
    ++words_;
    if (bytes_ <= kMaxRowBytes) return;
    file_.refuse(sentence_->line, "the sentence is over the limit of {}; check group_column",
                 format_bytes(kMaxRowBytes));
  }

  void end_sentence() {
    if (!sentence_) return;
    visit_(*sentence_);
    ++sentences_;
    sentence_.reset();
    bytes_ = 0;
  }

  // Ids may start again in each document, but then their sentences have several words.
  void finish() {
    end_sentence();
    if (!ids_recur_ || words_ >= 2 * sentences_) return;
    bad_input(
        "{}: a sentence's rows are not together, or group_column counts something else. Sort the "
        "rows by sentence, and keep the words in order",
        file_.name);
  }

 private:
  static constexpr size_t kIdsKept = 10000;

  static bool moves_on(std::string_view cell, std::string& current) {
    const std::string id = canonical_label(trim_space(cell));
    return !id.empty() && std::exchange(current, id) != id;
  }

  const DataFile& file_;
  size_t id_column_;
  std::optional<size_t> document_column_;
  std::function<void(Record&)> visit_;
  std::vector<size_t> listed_;
  std::optional<Record> sentence_;
  std::string document_;
  std::string id_;
  size_t bytes_ = 0;
  int64_t words_ = 0;
  int64_t sentences_ = 0;
  std::set<std::pair<std::string, std::string>> some_ids_;
  bool ids_recur_ = false;
};

// A kept column's value, with its classes by name as a prediction has them.
nlohmann::ordered_json with_class_names(nlohmann::ordered_json value,
                                        const DeclaredNames& classes) {
  if (classes.names().empty() || value.is_object()) return value;
  for (nlohmann::ordered_json& item : value) {
    const std::string* name = classes.name_of(as_text(item));
    if (name != nullptr) item = *name;
  }
  return value;
}

}  // namespace

Findings ExampleFile::walk(RecordReader& reader, const RecordVisitor& visit, int64_t* rows) const {
  std::optional<TableScreen> screen;
  if (dialect_) screen.emplace(job_, file_, shape_, columns_);
  RowFilter filter(job_, file_, columns_.filters, other_names_, dialect_.has_value());
  int64_t row = 0;
  std::optional<SentenceGatherer> sentences;
  if (columns_.group) {
    sentences.emplace(file_, columns_, *columns_.group,
                      [&](Record& sentence) { visit(row++, sentence, /*passes=*/true); });
  }

  Record record, next;
  for (bool more = reader.next(next); more;) {
    std::swap(record, next);
    more = reader.next(next);
    const bool is_empty = screen && filled_width(record) == 0;
    if (screen && !is_empty && !screen->admits(record, /*is_last=*/!more)) {
      if (!sentences) ++row;
    } else if (!sentences) {
      visit(row++, record, filter.passes(record));
    } else if (!is_empty && filter.passes(record)) {
      sentences->add(record);
    }
  }
  if (sentences) sentences->finish();
  if (rows != nullptr) *rows = row;

  Findings findings;
  filter.finish(findings);
  if (screen) screen->finish(findings);
  if (sentences) findings.skipped_rows = 0;  // Those were words, and had no row's number.
  return findings;
}

int64_t ExampleFile::read_cells(const std::vector<std::string>& columns,
                                const CellVisitor& visit) const {
  using nlohmann::ordered_json;
  const std::vector<std::string>& names = dialect_ ? shape_.names : json_keys_;
  const std::vector<size_t> places =
      find_columns("keep_columns", columns, file_, names, dialect_ ? shape_.width() : names.size());
  std::vector<std::string> keys;
  for (const size_t place : dialect_ ? std::vector<size_t>() : places) keys.push_back(names[place]);
  const std::vector<std::string> read = keys_read();
  std::vector<DeclaredNames> classes;
  classes.reserve(places.size());
  for (const size_t place : places) {
    classes.emplace_back(file_, place < names.size() ? names[place] : "", dialect_.has_value());
  }

  const auto value_of = [&](const Record& record, const ordered_json& object, size_t i) {
    const size_t cell = dialect_ ? places[i] : std::ranges::find(read, keys[i]) - read.begin();
    if (columns_.group && record.lists.contains(cell) && (dialect_ || cell < read.size())) {
      return ordered_json(record.lists.at(cell));
    }
    if (!dialect_) return object.value(keys[i], ordered_json());
    return cell < record.cells.size() ? ordered_json(record.cells[cell]) : ordered_json();
  };
  int64_t rows = 0;
  const auto take = [&](int64_t row, const Record& record, bool passes) {
    if (!passes) return visit(row, nullptr);
    const ordered_json object = keys.empty() ? ordered_json() : ordered_json::parse(record.object);
    ordered_json cells = ordered_json::array();
    for (size_t i = 0; i < places.size(); ++i) {
      cells.push_back(with_class_names(value_of(record, object, i), classes[i]));
    }
    visit(row, cells);
  };
  walk(*open_records(keys), take, &rows);
  return rows;
}

}  // namespace berth
