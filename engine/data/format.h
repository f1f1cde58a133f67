#pragma once

#include "berth/v1/job.pb.h"
#include "engine/data/columns.h"

namespace berth {

// kJsonLines is a JSON array of objects too, and Parquet and Arrow, whose rows are read as objects.
enum class Format { kTable, kJsonLines, kText, kConll, kFasta, kSquad, kCollection };

// The job's `format` or, if that is auto, whichever of those that suit its needs the file is in.
// Throws kBadInput if the job has a filter, and that format no columns.
Format find_format(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file);

// Whether the job's keys or the file's name say that it has columns, whatever it holds.
bool is_said_to_have_columns(const v1::JobSpec& job, const DataFile& file);

// Whether it is one JSON object with contexts somewhere under "data", as SQuAD and run_qa.py have
// it.
bool is_squad(const DataFile& file);

// Whether a file's first character, white space aside, is "[".
bool opens_with_bracket(const DataFile& file);

// Of a file's name, in lower case and without any ".gz": ".csv" for "Train.CSV.gz".
std::string data_extension(const fs::path& name);

}  // namespace berth
