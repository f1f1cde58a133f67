#ifndef BERTH_ENGINE_DATA_EXAMPLES_H_
#define BERTH_ENGINE_DATA_EXAMPLES_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/columns.h"
#include "engine/data/table.h"

namespace berth {

// A row's text and label. The views last until the next row is read.
struct TextExample {
  int64_t line = 0;
  std::string_view first;
  std::optional<std::string_view> second;
  std::string_view label;  // Trimmed, and not empty.
};

// A data file whose format and columns have been settled. It can be read any number of times.
class ExampleFile {
 public:
  struct Findings {
    int64_t skipped_rows = 0;
    std::vector<std::string> notes;
  };

  ExampleFile(const v1::JobSpec& job, DataFile file);

  // Visits each row that has a text and a label, of which there must be one.
  Findings read(const std::function<void(const TextExample&)>& visit) const;

  const DataFile& file() const { return file_; }
  bool is_headerless_table() const { return dialect_ && !has_header_; }
  // Names, or positions where there is no header.
  const std::vector<std::string>& text_columns() const { return text_names_; }
  const std::string& label_column() const { return label_name_; }

 private:
  void settle_table(const v1::JobSpec& job);
  bool first_row_is_header(const v1::JobSpec& job, const Record& first);
  void take_columns(const v1::JobSpec& job, const std::vector<std::string>& names);
  // Returns whether the row has more fields than the first, harmlessly.
  bool check_shape(const Record& record) const;

  DataFile file_;
  std::optional<Dialect> dialect_;  // Unset for JSON Lines.
  bool has_header_ = false;
  size_t width_ = 0;
  Columns columns_;
  std::vector<std::string> text_names_;
  std::string label_name_;
  std::vector<std::string> notes_;
};

}  // namespace berth

#endif  // BERTH_ENGINE_DATA_EXAMPLES_H_
