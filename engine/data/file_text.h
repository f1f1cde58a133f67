#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/units.h"
#include "engine/data/data_file.h"

struct z_stream_s;

namespace berth {

// Gzip shrinks real text 3 to 30 times, and a bomb about 1,000 times. Small files are exempt.
inline constexpr int64_t kMaxGzipRatio = 200;
inline constexpr int64_t kGzipBytesOfAnyRatio = 16 * kMiB;

// A data file's bytes, unpacked if they are gzip. Refuses gzip that is damaged or cut short.
class FileBytes {
 public:
  explicit FileBytes(const DataFile& file);

  // Appends the next 64 KiB, or what is left. Returns false if nothing is.
  bool append_to(std::string& bytes);

 private:
  size_t unpack(char* into, size_t room);

  std::string name_;
  File input_;
  std::shared_ptr<z_stream_s> gzip_;  // Null for any other file.
  std::string packed_;
  bool within_member_ = false;
  int64_t packed_bytes_ = 0;
  int64_t unpacked_bytes_ = 0;
};

// Returns unless the file is plainly some other thing, such as an archive. Says how to convert it.
void refuse_other_formats(const DataFile& file);

// A data file's bytes, converted to UTF-8 if it has another encoding. At the first bytes that are
// not in that encoding the text ends with 0xFF, which no UTF-8 has: whoever counts the lines can
// then say where.
class FileText {
 public:
  // Refuses a file that is plainly no text, such as a spreadsheet, and says how to convert it.
  explicit FileText(const DataFile& file);

  // Returns false at the end.
  bool append_to(std::string& text);

 private:
  void convert(std::string& text);

  FileBytes bytes_;
  std::shared_ptr<void> converter_;  // Null for UTF-8.
  std::string pending_;              // Read, and not yet given out.
  bool ended_ = false;
};

}  // namespace berth
