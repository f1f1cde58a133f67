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

// One of several files that are read as one.
struct DataPart {
  fs::path path;
  std::string name;
};

// Where several files are read as one, a line's number also says which it is in, from 0.
inline constexpr int kLineBits = 40;
inline int64_t line_in_part(size_t part, int64_t line) {
  return (static_cast<int64_t>(part) << kLineBits) | line;
}
inline size_t part_of_line(int64_t line) { return line >> kLineBits; }
inline int64_t line_within_part(int64_t line) { return line & ((int64_t{1} << kLineBits) - 1); }

// A data file. Its path may be an artifact's, which tells a user nothing and has no extension.
struct DataFile {
  fs::path path;
  std::string name;
  std::string encoding;  // As iconv names it. Empty for UTF-8.
  // Where it is the judgements of a folder in BEIR's layout, that folder's other files.
  fs::path corpus;
  fs::path queries;
  fs::path features;  // What its data set's card says of its columns, if anything.
  // Where it stands for several files, all of them. `path` is then the first.
  std::vector<DataPart> parts;
  bool is_part = false;  // So that it need not have a row of its own.

  DataFile part(size_t index) const {
    return {.path = parts[index].path,
            .name = parts[index].name,
            .encoding = encoding,
            .features = features,
            .is_part = true};
  }

  template <typename... Args>
  [[noreturn]] void refuse(int64_t line, fmt::format_string<Args...> format, Args&&... args) const {
    bad_input("{}, line {}: {}", parts.empty() ? name : parts[part_of_line(line)].name,
              line_within_part(line), fmt::format(format, std::forward<Args>(args)...));
  }
};

inline constexpr size_t kMaxColumns = 16384;

// One row of a data file, as text.
struct Record {
  int64_t line = 0;  // Where it starts.
  std::vector<std::string> cells;
  // By column, the items of those cells that are lists.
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
