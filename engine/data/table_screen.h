#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/source.h"
#include "engine/data/table.h"

namespace berth {

// Without the empty fields that trailing delimiters leave.
size_t filled_width(const Record& record);

// What a table's first row leads one to expect of the others.
struct TableShape {
  Record first;
  char delimiter = ',';
  std::vector<std::string> names;  // Empty unless that row is a header.

  size_t width() const { return names.empty() ? first.cells.size() : names.size(); }
};

// Looks through a table's rows for those that are not what they seem: fields that a stray delimiter
// has moved, rows that stray quotes have joined, the header again, and a spreadsheet's totals.
class TableScreen {
 public:
  // The arguments must outlive it.
  TableScreen(const v1::JobSpec& job, const DataFile& file, const TableShape& shape,
              const Columns& columns)
      : job_(job), file_(file), shape_(shape), columns_(columns) {}

  // Takes each row in turn, and leaves one that it admits with all of the table's columns. Throws
  // kBadInput if the job does not say what a doubtful one is.
  bool admits(Record& record, bool is_last);
  // Likewise, for what only the whole file can tell.
  void finish(Findings& findings) const;

 private:
  // A row that spans lines, most of which may be rows.
  struct Suspect {
    int64_t line = 0;
    int64_t lines = 0;
    int64_t rows = 0;                 // Of those, how many look like one,
    std::vector<std::string> labels;  // and what others would, if it is one of the file's labels.
  };

  bool is_harmlessly_uneven(const Record& record);
  [[noreturn]] void refuse_uneven(const Record& record) const;
  void check_for_header(const Record& record) const;
  void check_quotes(const Record& record);
  bool is_totals(const Record& record, bool is_last);

  const v1::JobSpec& job_;
  const DataFile& file_;
  const TableShape& shape_;
  const Columns& columns_;

  std::set<std::string> some_labels_;
  int64_t rows_ = 0;
  size_t other_width_ = 0;
  LineTally kept_uneven_, skipped_uneven_, totals_;
  std::vector<Suspect> suspects_;
  bool has_long_texts_ = false;  // Whether any row that spans lines is plainly one.
  // Of the labels so far that are numbers.
  double sum_ = 0;
  int64_t terms_ = 0;
};

}  // namespace berth
