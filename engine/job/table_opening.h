#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/data_file.h"

namespace berth {

// The first rows of a table, as evidence of whether it is laid out as a model's training file was.
// A cell is a "code" if it is a number or one of the model's labels, and is otherwise words.
class TableOpening {
 public:
  // Nothing if the job's keys do not make a table of the file.
  static std::optional<TableOpening> read(const v1::JobSpec& job, const DataFile& file,
                                          std::span<const std::string> labels);

  const std::vector<std::string>& first_row() const { return rows_.front(); }
  // Whether every row has the same number of fields, and more than one.
  bool is_evenly_divided() const;

  // Both are false where the first row could be either.
  bool opens_with_names() const;
  bool opens_with_data() const;

  // Whether each of these columns has more words than any other has.
  bool has_most_words_in(std::span<const size_t> columns) const;
  // Whether it has whole numbers that only ever rise, as ids do and scores do not.
  bool numbers_rows_in(size_t column) const;

 private:
  std::vector<std::vector<std::string>> rows_;
  // For each cell of each row: its number of words, 0 for a code, or nothing if it is blank.
  std::vector<std::vector<std::optional<size_t>>> words_;
};

}  // namespace berth
