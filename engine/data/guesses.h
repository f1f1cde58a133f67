#pragma once

// All that is guessed of a table, where its job does not say.

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/columns.h"
#include "engine/data/table.h"

namespace berth {

inline char quote_of(const v1::JobSpec& job) {
  return job.has_quote_char() ? job.quote_char()[0] : '"';
}

// The contents decide, since files named .csv are often tab-separated. Adds a note if a title is to
// be passed over, or quotes are to be read as text.
Dialect find_dialect(const v1::JobSpec& job, const DataFile& file, bool may_be_one_column,
                     std::vector<std::string>& notes);

[[noreturn]] void refuse_unplain_quote(const DataFile& file, int64_t line);

// The line of a header that has a title above it, or else 0. A title is rows with fewer fields
// filled than the header, and the header has the job's names for its columns, or usual ones.
int64_t header_below_title(const v1::JobSpec& job, const DataFile& file);

// Tells the user that a row is taken for the header.
std::string note_of_header(const DataFile& file, const Record& first);

// For a job that does not say. The cells of `first` are trimmed. Adds a note if only the other rows
// show it to be a header, and throws kBadInput if nothing tells.
bool is_header(const Record& first, const v1::JobSpec& job, const ColumnNeeds& needs,
               const DataFile& file, const Dialect& dialect, std::vector<std::string>& notes);

// Looks out for a column that the job would pass over or misread, though it says which rows are
// right: a reviewer's accept and reject or, where every row is taken as a match, a label. Throws
// kBadInput. `rows` is at the first row of data and gives every column. Without a header, `names`
// is empty.
void check_for_verdicts(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file,
                        RecordReader& rows, const std::vector<std::string>& names, size_t width,
                        const Columns& read);
// The same of a list beside a row's so many documents.
void refuse_if_verdicts_on_list(const v1::JobSpec& job, const DataFile& file, int64_t line,
                                const nlohmann::json& row, size_t documents);

}  // namespace berth
