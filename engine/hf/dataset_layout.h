#pragma once

// Which of a data set's files make up each split, as `datasets` decides it. Paths are from the data
// set's folder, and lists of them are sorted.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace berth {

// By split, the globs that its files match.
using SplitPatterns = std::map<std::string, std::vector<std::string>>;

// Such as "parquet" for train.parquet, and "json" for train.jsonl.gz. Empty if it is not named as
// data.
std::string kind_of_data_file(std::string_view path);

// A local folder's files, without the Arrow files that `datasets` has left beside a saved data set:
// the results of `map`, and the shards of an earlier save.
std::vector<std::string> files_in_data_folder(const fs::path& folder);

// Where the names of files or folders have words such as train and test, those splits. Otherwise
// everything is for training.
SplitPatterns infer_splits(const std::vector<std::string>& files);

// Those that match, in the order of the patterns. Only data files count, and of those only the
// commonest kind.
std::vector<std::string> files_of_split(const std::vector<std::string>& files,
                                        const std::vector<std::string>& patterns);

}  // namespace berth
