#include "engine/data/file_text.h"

#include <iconv.h>
#include <zlib.h>

#include <cerrno>
#include <cstdint>
#include <new>
#include <string_view>

#include "common/text.h"

namespace berth {
namespace {

using namespace std::string_view_literals;

// What people give by mistake, by how it starts.
struct OtherFormat {
  std::string_view mark;
  std::string_view problem;
  std::string_view pandas_calls = {};  // That convert it.
  size_t offset = 0;
};

constexpr std::string_view kFromSpreadsheet =
    "read_excel(sys.argv[1], dtype=str, na_filter=False).to_csv('data.csv', index=False)";

constexpr OtherFormat kOtherFormats[] = {
    {"\x1F\x8B", "is compressed with gzip twice; gunzip it"},
    {"\x28\xB5\x2F\xFD", "is compressed with zstd; decompress it"},
    {"\xFD\x37zXZ", "is compressed with xz; decompress it"},
    {"1AY&SY", "is compressed with bzip2; decompress it", "", 4},
    {"ustar\0"sv, "is a tar archive; unpack it", "", 257},
    {"ustar  \0"sv, "is a tar archive; unpack it", "", 257},
    {"PK\x03\x04", "is a spreadsheet or a zip archive; unzip an archive, and convert a spreadsheet",
     kFromSpreadsheet},
    {"\xD0\xCF\x11\xE0", "is a spreadsheet; convert it", kFromSpreadsheet},
    {"PAR1\x15", "is Parquet, which is not read as text, nor from within gzip"},
    {"ARROW1", "is an Arrow file, which is not read as text, nor from within gzip"},
    {"version https://git-lfs", "is a Git LFS pointer; run `git lfs pull`"}};

void refuse_by_start(const DataFile& file, std::string_view start) {
  for (const auto& [mark, problem, pandas_calls, offset] : kOtherFormats) {
    if (start.size() < offset || !start.substr(offset).starts_with(mark)) continue;
    if (pandas_calls.empty()) bad_input("{} {}", file.name, problem);
    bad_input("{} {} with: python -c \"import sys, pandas; pandas.{}\" FILE", file.name, problem,
              pandas_calls);
  }
}

constexpr size_t kReadBytes = 64 * kKiB;

File open_data_file(const DataFile& file) {
  std::error_code error;
  if (!fs::is_regular_file(file.path, error)) {
    bad_input("cannot read {}: {}", file.name, error ? error.message() : "it is not a plain file");
  }
  return File::open(file.path);
}

bool is_gzip(const File& file) {
  std::string start(2, '\0');
  if (file.size() >= 2) file.read_at(0, start.data(), start.size());
  return start == "\x1F\x8B";
}

}  // namespace

FileBytes::FileBytes(const DataFile& file) : name_(file.name), input_(open_data_file(file)) {
  if (!is_gzip(input_)) return;
  gzip_.reset(new z_stream{}, [](z_stream* stream) {
    inflateEnd(stream);
    delete stream;
  });
  constexpr int kGzipWrapper = 16;
  if (inflateInit2(gzip_.get(), MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
  packed_.resize(kReadBytes);
}

bool FileBytes::append_to(std::string& bytes) {
  const size_t held = bytes.size();
  bytes.resize(held + kReadBytes);
  char* into = bytes.data() + held;
  bytes.resize(held + (gzip_ ? unpack(into, kReadBytes) : input_.read(into, kReadBytes)));
  return bytes.size() > held;
}

// gzread would be shorter, but it passes over whatever follows the last member in silence.
size_t FileBytes::unpack(char* into, size_t room) {
  z_stream& stream = *gzip_;
  stream.next_out = reinterpret_cast<Bytef*>(into);
  stream.avail_out = room;
  while (stream.avail_out > 0) {
    if (stream.avail_in == 0) {
      stream.next_in = reinterpret_cast<Bytef*>(packed_.data());
      stream.avail_in = input_.read(packed_.data(), packed_.size());
      packed_bytes_ += stream.avail_in;
      if (stream.avail_in == 0 && !within_member_) break;
    }
    const int result = inflate(&stream, Z_NO_FLUSH);
    within_member_ = result != Z_STREAM_END;
    if (result == Z_STREAM_END) {
      inflateReset(&stream);
    } else if (result == Z_MEM_ERROR) {
      throw std::bad_alloc();
    } else if (result != Z_OK) {
      bad_input("{} is a damaged gzip file: {}", name_,
                stream.msg != nullptr ? stream.msg : "it is cut short");
    }
  }
  const size_t count = room - stream.avail_out;
  unpacked_bytes_ += count;
  if (unpacked_bytes_ > kGzipBytesOfAnyRatio &&
      unpacked_bytes_ > kMaxGzipRatio * (packed_bytes_ - stream.avail_in)) {
    bad_input("{} unpacks to over the limit of {} times its size; if that is right, gunzip it",
              name_, kMaxGzipRatio);
  }
  return count;
}

void refuse_other_formats(const DataFile& file) {
  std::string start;
  FileBytes(file).append_to(start);
  refuse_by_start(file, start);
}

FileText::FileText(const DataFile& file) : bytes_(file) {
  bytes_.append_to(pending_);
  refuse_by_start(file, pending_);
  if (file.encoding.empty()) {
    if (pending_.starts_with("\xFF\xFE") || pending_.starts_with("\xFE\xFF") ||
        pending_.find('\0') < 4) {
      file.refuse(1, "this is not UTF-8. If it is UTF-16, set `encoding: utf-16`");
    }
    return;
  }
  if (pending_.starts_with(kByteOrderMark)) {
    file.refuse(1, "the file is marked as UTF-8, but encoding is {}", file.encoding);
  }
  iconv_t converter = iconv_open("UTF-8", file.encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    bad_input("encoding: {:?} is not a known value; `iconv --list` gives them, such as cp1252",
              file.encoding);
  }
  converter_.reset(converter, iconv_close);
}

bool FileText::append_to(std::string& text) {
  const size_t held = text.size();
  if (converter_) {
    while (!ended_ && text.size() == held) convert(text);
    return text.size() > held;
  }
  if (pending_.empty()) return bytes_.append_to(text);
  text += std::exchange(pending_, {});
  return true;
}

void FileText::convert(std::string& text) {
  const bool is_last = !bytes_.append_to(pending_);
  char* in = pending_.data();
  size_t in_left = pending_.size();
  size_t out_left = 4 * in_left + 16;
  text.resize(text.size() + out_left);
  char* out = text.data() + text.size() - out_left;
  // With no input, iconv gives up a letter that it was holding in case an accent followed.
  ended_ = pending_.empty();
  const bool stopped = iconv(converter_.get(), ended_ ? nullptr : &in, &in_left, &out, &out_left) ==
                       static_cast<size_t>(-1);
  const bool invalid = stopped && (errno == EILSEQ || (errno == EINVAL && is_last));
  text.resize(text.size() - out_left);
  pending_.erase(0, pending_.size() - in_left);
  if (!invalid) return;
  text += '\xFF';
  ended_ = true;
}

}  // namespace berth
