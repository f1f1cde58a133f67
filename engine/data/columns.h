#ifndef BERTH_ENGINE_DATA_COLUMNS_H_
#define BERTH_ENGINE_DATA_COLUMNS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/line_reader.h"

namespace berth {

// The positions of the columns that a job reads.
struct Columns {
  std::vector<size_t> texts;  // One, or a pair.
  size_t label = 0;
};

// The value of a column's key if it is written as a position.
std::optional<size_t> column_position(std::string_view key);

// Whether a cell is a name that data sets give to their text or label column.
bool is_usual_column_name(std::string_view cell);

// Finds the job's columns by name or position, and infers those that it leaves out if the choice
// is plain. Without a header, `names` is empty. Throws kBadInput listing the columns.
Columns choose_columns(const v1::JobSpec& job, const DataFile& file,
                       const std::vector<std::string>& names, size_t width);

}  // namespace berth

#endif  // BERTH_ENGINE_DATA_COLUMNS_H_
