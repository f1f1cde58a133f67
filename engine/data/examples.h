#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/class_names.h"
#include "engine/data/columns.h"
#include "engine/data/format.h"
#include "engine/data/source.h"
#include "engine/data/table_screen.h"

namespace berth {

// A file with columns: a table, JSON Lines, a JSON array, Parquet or Arrow.
class ExampleFile : public ExampleSource {
 public:
  ExampleFile(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file,
              Format format);

  // This is in record_walk.cc.
  int64_t read_cells(const std::vector<std::string>& columns,
                     const CellVisitor& visit) const override;
  bool has_columns() const override { return true; }
  bool is_headerless_table() const override { return dialect_ && shape_.names.empty(); }
  bool groups_words() const override { return columns_.group.has_value(); }

 private:
  // `passes` is false for a row that the filter leaves out.
  using RecordVisitor = std::function<void(int64_t row, Record& record, bool passes)>;

  Findings read_rows(const Visitor& visit) const override;
  // In record_walk.cc. Numbers the rows, screens and filters them, and gathers words into
  // sentences.
  Findings walk(RecordReader& reader, const RecordVisitor& visit, int64_t* rows = nullptr) const;
  void settle_table();
  void settle_json();
  void settle_words(const Record& sample);
  void take_columns(const std::vector<std::string>& names, size_t width, const Record& sample);
  void find_vectors();
  // At the first row of data.
  std::unique_ptr<RecordReader> open_records(const std::vector<std::string>& kept_keys = {}) const;
  // Of JSON, those that the job reads: the texts, the labels and the others.
  std::vector<std::string> keys_read() const;
  void take_texts(Record& record, TextExample& example) const;
  // Where texts are compared: whether a row is two and a label, so that neither may be a list.
  bool has_labelled_pairs() const;
  bool takes_all_as_positives() const;
  void take_words(Record& record, TextExample& example) const;
  void take_documents(Record& record, size_t column, TextExample& example) const;
  // A table's is an object of its cells, by name or position.
  nlohmann::json row_as_json(const Record& record) const;
  // Returns false if the row should have a label and has none.
  bool take_labels(const Record& record, TextExample& example) const;
  // Likewise, if the file marks it as having none.
  bool name_labels(TextExample& example) const;
  // These are in label_cells.cc. Each does the same for its own kind of label.
  bool take_tags(const Record& record, TextExample& example) const;
  bool take_label_list(const Record& record, TextExample& example) const;
  bool take_scores(const Record& record, TextExample& example) const;
  bool take_label_columns(const Record& record, TextExample& example) const;
  // As the row writes them.
  std::vector<std::string> list_items(const Record& record) const;
  // Given a value for each of `labels`.
  bool take_indicators(int64_t line, const std::vector<std::string>& labels,
                       const std::vector<std::string>& values, TextExample& example) const;
  // Whether a row with an empty cell is kept. Throws kBadInput if the job does not say.
  bool is_empty_label_none(int64_t line) const;

  v1::JobSpec job_;
  ColumnNeeds needs_;
  std::optional<Dialect> dialect_;  // Unset unless it is a table.
  TableShape shape_;
  std::vector<std::string> json_keys_;
  Columns columns_;
  // Of the filters' columns, the group's and the document's.
  std::vector<std::string> other_names_;
  DeclaredNames label_names_;
  bool splits_cells_ = false;  // Whether a table's cell of words has spaces between them.
  // If every row's list is a 0 or a 1 for each label, as in [0, 1, 0]: their positions.
  std::vector<std::string> vector_places_;
  std::vector<std::string> notes_;
};

}  // namespace berth
