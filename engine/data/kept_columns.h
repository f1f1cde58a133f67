#pragma once

// What predictions repeat of their file's rows. It is put beside the token files, as a line of JSON
// for each row: a list of values, or null for a row that the filter leaves out.

#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include "engine/data/source.h"

namespace berth {

inline constexpr const char* kKeptColumnsFile = "validation.columns";

// `is_wanted` says which rows' values are needed. The others' lines are empty.
void write_kept_columns(const ExampleSource& source, const std::vector<std::string>& columns,
                        const std::function<bool(int64_t row)>& is_wanted, const fs::path& path);

class KeptColumnsReader {
 public:
  // With no such file, every line is empty.
  explicit KeptColumnsReader(const fs::path& path) : lines_(path) {}

  // Rows must be asked for in rising order. The line is valid until the next call.
  const std::string& line_of(int64_t row);

 private:
  std::ifstream lines_;
  int64_t lines_read_ = 0;
  std::string line_;
};

}  // namespace berth
