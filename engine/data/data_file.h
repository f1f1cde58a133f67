#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/error.h"
#include "common/files.h"

namespace berth {

// A data file. Its path may be an artifact's, which tells a user nothing and has no extension.
struct DataFile {
  fs::path path;
  std::string name;
  std::string encoding;  // As iconv names it. Empty for UTF-8.
  // Where it is the judgements of a folder in BEIR's layout, that folder's other files.
  fs::path corpus;
  fs::path queries;

  template <typename... Args>
  [[noreturn]] void refuse(int64_t line, fmt::format_string<Args...> format, Args&&... args) const {
    bad_input("{}, line {}: {}", name, line, fmt::format(format, std::forward<Args>(args)...));
  }
};

inline constexpr size_t kMaxColumns = 16384;

// One row of a data file, as text.
struct Record {
  int64_t line = 0;  // Where it starts.
  std::vector<std::string> cells;
  // By column, the items of those cells that are lists. Only JSON has them.
  std::map<size_t, std::vector<std::string>> lists;
  // Of those lists that are objects, the key of each item.
  std::map<size_t, std::vector<std::string>> keys;
  // If its reader was told to keep them: the row as JSON, and the columns that are nested.
  std::string object;
  std::set<size_t> nested;
};

// Reads a file's rows in order, passing over blank lines. Throws kBadInput naming the line.
class RecordReader {
 public:
  virtual ~RecordReader() = default;
  virtual bool next(Record& record) = 0;
};

}  // namespace berth
