#include "engine/data/line_reader.h"

#include <algorithm>
#include <utility>

#include "engine/data/text.h"

namespace berth {
namespace {

constexpr size_t kReadBytes = 64 * kKiB;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// What people give by mistake, by how it starts.
constexpr std::pair<std::string_view, std::string_view> kOtherFormats[] = {
    {"\x1F\x8B", "is compressed with gzip; decompress it"},
    {"\x28\xB5\x2F\xFD", "is compressed with zstd; decompress it"},
    {"\xFD\x37zXZ", "is compressed with xz; decompress it"},
    {"PK\x03\x04", "is a spreadsheet or a zip archive; save the data as CSV in UTF-8"},
    {"\xD0\xCF\x11\xE0", "is a spreadsheet; save the data as CSV in UTF-8"},
    {"PAR1\x15", "is a Parquet file; export it as CSV or JSON Lines"},
    {"ARROW1", "is an Arrow file; export it as CSV or JSON Lines"},
    {"\xFF\xFE", "is in UTF-16; save it as UTF-8"},
    {"\xFE\xFF", "is in UTF-16; save it as UTF-8"},
    {"version https://git-lfs", "is a Git LFS pointer; run `git lfs pull`"}};

File open_data_file(const DataFile& file) {
  std::error_code error;
  if (!fs::is_regular_file(file.path, error)) {
    bad_input("cannot read {}: {}", file.name, error ? error.message() : "it is not a plain file");
  }
  return File::open(file.path);
}

}  // namespace

LineReader::LineReader(DataFile file) : file_(std::move(file)), input_(open_data_file(file_)) {
  read_more();
  for (const auto& [start, problem] : kOtherFormats) {
    if (buffer_.starts_with(start)) bad_input("{} {}", file_.name, problem);
  }
  if (buffer_.find('\0') < 4) bad_input("{} is not UTF-8 text; save it as UTF-8", file_.name);
  const size_t first_end = buffer_.find_first_of("\r\n");
  const size_t after = buffer_.find_first_not_of('\r', first_end);
  if (after != std::string::npos && buffer_[after] != '\n') terminator_ = '\r';
}

bool LineReader::read_more() {
  buffer_.erase(0, std::exchange(start_, 0));
  const size_t held = buffer_.size();
  buffer_.resize(held + kReadBytes);
  buffer_.resize(held + input_.read(buffer_.data() + held, kReadBytes));
  return buffer_.size() > held;
}

bool LineReader::next(std::string_view& line) {
  size_t end = buffer_.find(terminator_, start_);
  while (end == std::string::npos && buffer_.size() - start_ <= kMaxRowBytes && read_more()) {
    end = buffer_.find(terminator_, start_);
  }
  if (start_ == buffer_.size()) return false;
  line = std::string_view(buffer_).substr(start_, end - start_);
  start_ = std::min(start_ + line.size() + 1, buffer_.size());
  ++line_number_;

  if (line.size() > kMaxRowBytes) {
    file_.refuse(line_number_, "the row is over the limit of {}", format_bytes(kMaxRowBytes));
  }
  while (line.ends_with('\r')) line.remove_suffix(1);
  // Files joined end to end have one on a later line too.
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  if (!is_utf8(line)) file_.refuse(line_number_, "this is not UTF-8; save the file as UTF-8");
  return true;
}

}  // namespace berth
