#include "engine/data/token_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>

#include "common/error.h"
#include "common/units.h"

namespace berth {
namespace {

constexpr std::array<char, 8> kTokenFileMagic = {'B', 'E', 'R', 'T', 'H', 'T', 'O', 'K'};
constexpr int64_t kTokenFileVersion = 2;
constexpr size_t kBufferedIntegers = 1 << 14;
constexpr size_t kBufferedRows = 1 << 10;

struct TokenFileHeader {
  std::array<char, 8> magic = kTokenFileMagic;
  int64_t version = kTokenFileVersion;
  int64_t rows = 0;
  int64_t body_size = 0;
};

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(TokenFileHeader) == 32 && sizeof(TokenFileRow) == 48 && sizeof(Word) == 16);

int64_t index_offset(int64_t body_size) {
  return round_up(sizeof(TokenFileHeader) + body_size * sizeof(int32_t), alignof(TokenFileRow));
}

// How much of the body a row takes.
int64_t extent(const TokenFileRow& row) {
  constexpr int64_t kUnit = sizeof(int32_t);
  const int64_t word_bytes = row.words * int64_t{sizeof(Word)} + row.word_text_bytes;
  return int64_t{row.length} + row.annotations + round_up(word_bytes, kUnit) / kUnit;
}

}  // namespace

TokenFile::TokenFile(const fs::path& path) : file_(path) {
  const std::span<const std::byte> bytes = file_.bytes();
  const int64_t size = std::ssize(bytes);
  TokenFileHeader header{.magic = {}};
  if (bytes.size() >= sizeof header) std::memcpy(&header, bytes.data(), sizeof header);
  if (header.magic != kTokenFileMagic) bad_input("{} is not a token file", path.string());
  if (header.version != kTokenFileVersion) {
    bad_input("{} is a token file of version {}, and this berth reads version {}", path.string(),
              header.version, kTokenFileVersion);
  }

  const auto require = [&](bool holds, std::string_view problem) {
    if (!holds) bad_input("the token file {} is damaged: {}", path.string(), problem);
  };
  require(header.rows >= 0 && header.rows <= size && header.body_size >= 0 &&
              header.body_size <= size &&
              index_offset(header.body_size) + header.rows * sizeof(TokenFileRow) == bytes.size(),
          "its size disagrees with its header");
  body_ =
      std::span(reinterpret_cast<const int32_t*>(bytes.data() + sizeof header), header.body_size);
  index_ = std::span(
      reinterpret_cast<const TokenFileRow*>(bytes.data() + index_offset(header.body_size)),
      header.rows);

  constexpr int64_t kRowsCheckedAtOnce = 1 << 13;
  int64_t next_start = 0;
  for (const TokenFileRow& row : index_) {
    require(row.start == next_start && row.length > 0 && row.second_segment >= 0 &&
                row.second_segment <= row.length && row.class_id >= 0 && std::isfinite(row.score) &&
                row.input_row >= 0 && row.annotations >= 0 && row.words >= 0 &&
                row.word_text_bytes >= 0 && row.word_text_bytes <= size,
            "an entry of its index is invalid");
    next_start += extent(row);
    if ((&row - index_.data()) % kRowsCheckedAtOnce == kRowsCheckedAtOnce - 1) release_pages();
  }
  require(next_start == header.body_size, "its index disagrees with its header");
}

Example TokenFile::row(int64_t index) const {
  if (index < 0 || index >= rows()) {
    fail(ErrorKind::kInternal, "there is no row {} in a token file of {}", index, rows());
  }
  const TokenFileRow& row = index_[index];
  const int32_t* ids = body_.data() + row.start;
  const int32_t* annotations = ids + row.length;
  const auto* words = reinterpret_cast<const Word*>(annotations + row.annotations);
  return {.ids = std::span(ids, row.length),
          .second_segment = row.second_segment,
          .class_id = row.class_id,
          .score = row.score,
          .annotations = std::span(annotations, row.annotations),
          .words = std::span(words, row.words),
          .word_texts = std::string_view(reinterpret_cast<const char*>(words + row.words),
                                         row.word_text_bytes),
          .input_row = row.input_row};
}

TokenFileWriter::TokenFileWriter(const fs::path& path)
    : path_(path),
      scratch_(fs::absolute(path).parent_path(), ".tokens-"),
      body_file_(File::create(scratch_.path() / "body")),
      index_file_(File::create(scratch_.path() / "index")) {
  const TokenFileHeader placeholder;
  body_file_.write(&placeholder, sizeof placeholder);
}

void TokenFileWriter::add(const Example& example) {
  const TokenFileRow row{.start = body_size_,
                         .length = static_cast<int32_t>(example.ids.size()),
                         .second_segment = example.second_segment,
                         .class_id = example.class_id,
                         .score = example.score,
                         .input_row = example.input_row,
                         .annotations = static_cast<int32_t>(example.annotations.size()),
                         .words = static_cast<int32_t>(example.words.size()),
                         .word_text_bytes = std::ssize(example.word_texts)};
  body_.resize(body_.size() + extent(row));
  auto next = std::as_writable_bytes(std::span(body_).last(extent(row))).begin();
  for (const std::span<const std::byte> part :
       {std::as_bytes(example.ids), std::as_bytes(example.annotations),
        std::as_bytes(example.words), std::as_bytes(std::span(example.word_texts))}) {
    next = std::copy(part.begin(), part.end(), next);
  }
  index_.push_back(row);
  ++rows_;
  body_size_ += extent(row);
  if (body_.size() >= kBufferedIntegers || index_.size() >= kBufferedRows) flush();
}

void TokenFileWriter::flush() {
  body_file_.write(body_.data(), std::span(body_).size_bytes());
  index_file_.write(index_.data(), std::span(index_).size_bytes());
  body_.clear();
  index_.clear();
}

void TokenFileWriter::finish() {
  flush();
  int64_t offset = index_offset(body_size_);
  read_in_pieces(index_file_.path(), [&](std::string_view piece) {
    body_file_.write_at(offset, piece.data(), piece.size());
    offset += std::ssize(piece);
  });
  const TokenFileHeader header{.rows = rows_, .body_size = body_size_};
  body_file_.write_at(0, &header, sizeof header);
  body_file_.sync();
  rename_durably(body_file_.path(), path_);
}

}  // namespace berth
