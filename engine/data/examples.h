#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/columns.h"
#include "engine/data/format.h"
#include "engine/data/source.h"
#include "engine/data/table_screen.h"

namespace berth {

// A file with columns: a table, JSON Lines or a JSON array.
class ExampleFile : public ExampleSource {
 public:
  ExampleFile(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file,
              Format format);

  bool is_headerless_table() const override { return dialect_ && shape_.names.empty(); }

 private:
  Findings read_rows(const Visitor& visit) const override;
  void settle_table();
  void settle_json();
  bool has_raw_texts(const Record& first, const Record& second) const;
  void take_columns(const std::vector<std::string>& names, size_t width, const Record& sample);
  void find_vectors();
  // At the first row of data.
  std::unique_ptr<RecordReader> open_records() const;
  void take_texts(Record& record, TextExample& example) const;
  bool takes_all_as_positives() const;
  void take_words(Record& record, TextExample& example) const;
  void take_documents(Record& record, size_t column, TextExample& example) const;
  // A table's is an object of its cells, by name or position.
  nlohmann::json row_as_json(const Record& record) const;
  // Returns false if the row should have a label and has none.
  bool take_labels(const Record& record, TextExample& example) const;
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
  std::optional<Dialect> dialect_;  // Unset for JSON Lines.
  TableShape shape_;
  Columns columns_;
  // If every row's list is a 0 or a 1 for each label, as in [0, 1, 0]: their positions.
  std::vector<std::string> vector_places_;
  std::vector<std::string> notes_;
};

}  // namespace berth
