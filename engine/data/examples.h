#pragma once

#include <optional>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/columns.h"
#include "engine/data/format.h"
#include "engine/data/source.h"
#include "engine/data/table.h"

namespace berth {

// A file with columns: a table, JSON Lines or a JSON array.
class ExampleFile : public ExampleSource {
 public:
  ExampleFile(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file,
              Format format);

  Findings read(const Visitor& visit) const override;
  bool is_headerless_table() const override { return dialect_ && !has_header_; }

 private:
  void settle_table();
  void settle_json();
  void take_columns(const std::vector<std::string>& names, const Record& sample);
  bool takes_rows_as_matches() const {
    return needs_.texts == ColumnNeeds::Texts::kPairOrMore && !columns_.label;
  }
  // At the first row of data.
  std::unique_ptr<RecordReader> open_records() const;
  // Returns whether the row has more fields than the first, harmlessly.
  bool check_shape(const Record& record) const;
  void take_texts(Record& record, TextExample& example) const;
  // Returns false if the row should have a label and has none.
  bool take_labels(Record& record, TextExample& example) const;

  v1::JobSpec job_;
  ColumnNeeds needs_;
  std::optional<Dialect> dialect_;  // Unset for JSON Lines.
  bool has_header_ = false;
  size_t width_ = 0;
  Columns columns_;
  std::vector<std::string> notes_;
};

}  // namespace berth
