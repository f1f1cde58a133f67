#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/units.h"
#include "engine/data/file_text.h"

namespace berth {

inline constexpr size_t kMaxRowBytes = 4 * kMiB;
inline constexpr size_t kLinePartBytes = 256 * kKiB;

// A line or, of one over kLinePartBytes, a part. Parts meet before a space that is between two
// words if there is one, where tokens meet too, and otherwise between characters.
struct LinePart {
  std::string_view text;
  bool starts_line = true;
  bool ends_line = true;
};

// The one place where a data file's bytes become text. Lines end in LF or CRLF, or in CR if the
// file has only that. Refuses whatever is not in the file's encoding.
class LineReader {
 public:
  explicit LineReader(DataFile file);

  // The next line without its ending or a byte-order mark, valid until the next call. Refuses
  // one over kMaxRowBytes.
  bool next(std::string_view& line);
  // The same, for lines of any length.
  bool next_part(LinePart& part);
  // Of the line last returned, from 1.
  int64_t line_number() const { return line_number_; }
  bool ended_in_crlf() const { return ended_in_crlf_; }
  const DataFile& file() const { return file_; }

 private:
  // Returns false at the end of the file.
  bool read_more();
  // Up to the end of the line, or else more than `most_bytes` of it. Nothing at the end of the
  // file.
  std::optional<std::string_view> peek(size_t most_bytes);
  std::string_view take(std::string_view text, bool ends_line);

  DataFile file_;
  FileText input_;
  std::string buffer_;
  size_t start_ = 0;  // Of the first line in buffer_ that has not been returned.
  char terminator_ = '\n';
  int64_t line_number_ = 0;
  bool at_line_start_ = true;
  bool ended_in_crlf_ = false;
};

}  // namespace berth
