#pragma once

#include <set>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/class_names.h"
#include "engine/data/source.h"

namespace berth {

// What a job's `filter` asks of one column.
struct ColumnFilter {
  std::string column;
  std::vector<std::string> wanted;  // Any one will do. With none, any value will.
  std::vector<std::string> unwanted;
};

// One for each column, and a row must pass them all. Throws kBadInput.
std::vector<ColumnFilter> parse_filter(
    const google::protobuf::RepeatedPtrField<std::string>& items);

// Applies a job's filter to one file's records, and keeps account. Values are compared as labels
// are, true and false in any case, and a class by its name or its number.
class RowFilter {
 public:
  // `cells` and `names` start with those of parse_filter's columns.
  RowFilter(const v1::JobSpec& job, const DataFile& file, const std::vector<size_t>& cells,
            const std::vector<std::string>& names, bool is_table);

  // Throws kBadInput for a cell that may or may not be one of the filter's values.
  bool passes(const Record& record);
  void finish(Findings& findings) const;

 private:
  struct Condition {
    ColumnFilter filter;
    size_t cell;
    DeclaredNames classes;
    std::set<std::string> unseen;  // Of the listed values.
  };

  bool meets(Condition& condition, const Record& record);
  void refuse_near_miss(const ColumnFilter& filter, const std::string& value, int64_t line) const;

  const DataFile& file_;
  std::vector<Condition> conditions_;
  int64_t left_out_ = 0;
  std::set<std::string> some_values_;  // Of those rows.
  bool any_passed_ = false;
};

}  // namespace berth
