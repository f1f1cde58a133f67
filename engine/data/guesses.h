#pragma once

// All that is guessed of a table, where its job does not say.

#include <cstdint>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/columns.h"
#include "engine/data/table.h"

namespace berth {

// The contents decide, since files named .csv are often tab-separated. Adds a note if a title is to
// be passed over, or if quotes might have been read the other way.
Dialect find_dialect(const v1::JobSpec& job, const DataFile& file, bool may_be_one_column,
                     std::vector<std::string>& notes);

// The line of a header that has a title above it, or else 0. A title is rows with fewer fields
// filled than the header, and the header has the job's names for its columns, or usual ones.
int64_t header_below_title(const v1::JobSpec& job, const DataFile& file);

// For a job that does not say. The cells of `first` are trimmed. Adds a note if the row might have
// been data, and throws kBadInput if nothing tells.
bool is_header(const Record& first, const v1::JobSpec& job, const ColumnNeeds& needs,
               const DataFile& file, const Dialect& dialect, std::vector<std::string>& notes);

enum class RowKind { kData, kDoubtful, kTotals };

// Looks out for the row of totals that spreadsheets put under a table. "Total" is also a text, so
// the word alone settles nothing.
class TotalsWatch {
 public:
  explicit TotalsWatch(size_t label_column) : label_column_(label_column) {}

  // Takes each of the table's rows in turn.
  RowKind judge(const Record& record, bool is_last);

 private:
  size_t label_column_;
  double sum_ = 0;     // Of the labels so far.
  int64_t terms_ = 0;  // Those that were numbers other than 0.
};

// Where every row is taken as a match, a column that says otherwise must not go unseen. This looks
// for columns of numbers, or of verdicts such as yes and no, beside the anchor and positive. Throws
// kBadInput for one that must be a label, and adds a note for one that may be. `rows` is at the
// first row of data and gives every column. Without a header, `names` is empty.
void check_for_unnamed_labels(const v1::JobSpec& job, const ColumnNeeds& needs,
                              const DataFile& file, RecordReader& rows,
                              const std::vector<std::string>& names, size_t width,
                              const std::vector<size_t>& texts, std::vector<std::string>& notes);

}  // namespace berth
