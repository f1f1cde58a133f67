#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data/data_file.h"

namespace berth {

inline constexpr int kMaxJsonDepth = 64;

inline constexpr std::string_view kListCell = "[...]";
inline constexpr std::string_view kNestedCell = "{...}";

// Gives the text of each of a file's objects in turn, and the line where it starts.
using JsonObjects = std::function<bool(std::string_view& object, int64_t& line)>;

// The keys of a file's first objects, in order of appearance, and those of `paths` that lead
// somewhere in them.
std::vector<std::string> json_lines_keys(const DataFile& file,
                                         const std::vector<std::string>& paths = {});

// Reads one JSON object a line, an array of them, or the rows of Parquet or Arrow as such. A
// record's cells are the values of `keys`, which may be paths: strings, and numbers and booleans as
// they are written. Null and a missing key give an empty cell. Only `list_keys` may have lists or
// objects of those, and there "" is an empty list too.
class JsonLinesReader : public RecordReader {
 public:
  JsonLinesReader(DataFile file, std::vector<std::string> keys, std::vector<std::string> list_keys);

  // From now on any value is taken, and a list or an object gives one of the two cells above.
  void accept_any_value() { accepts_any_value_ = true; }
  // From now on each record has its object, and a list key's value may be nested.
  void keep_objects() { keeps_objects_ = true; }
  bool next(Record& record) override;

 private:
  DataFile file_;
  JsonObjects objects_;  // Opened for the first record.
  bool accepts_any_value_ = false;
  bool keeps_objects_ = false;
  std::vector<std::string> keys_;
  std::vector<std::string> paths_;  // Those of the keys that may be such.
  std::vector<std::string> list_keys_;
};

}  // namespace berth
