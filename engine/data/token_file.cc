#include "engine/data/token_file.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "common/error.h"
#include "common/units.h"

namespace berth {
namespace {

constexpr std::array<char, 8> kTokenFileMagic = {'B', 'E', 'R', 'T', 'H', 'T', 'O', 'K'};
constexpr int64_t kTokenFileVersion = 1;
constexpr size_t kBufferedTokens = 1 << 14;
constexpr size_t kBufferedRows = 1 << 10;

struct TokenFileHeader {
  std::array<char, 8> magic = kTokenFileMagic;
  int64_t version = kTokenFileVersion;
  int64_t rows = 0;
  int64_t tokens = 0;
};

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(TokenFileHeader) == 32 && sizeof(TokenFileRow) == 24);

int64_t index_offset(int64_t tokens) {
  return round_up(sizeof(TokenFileHeader) + tokens * sizeof(int32_t), alignof(TokenFileRow));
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
  require(header.rows >= 0 && header.rows <= size && header.tokens >= 0 && header.tokens <= size &&
              index_offset(header.tokens) + header.rows * sizeof(TokenFileRow) == bytes.size(),
          "its size disagrees with its header");
  ids_ = std::span(reinterpret_cast<const int32_t*>(bytes.data() + sizeof header), header.tokens);
  index_ =
      std::span(reinterpret_cast<const TokenFileRow*>(bytes.data() + index_offset(header.tokens)),
                header.rows);

  int64_t next_token = 0;
  for (const TokenFileRow& row : index_) {
    require(row.first_token == next_token && row.length > 0 && row.second_segment >= 0 &&
                row.second_segment <= row.length && row.class_id >= 0 && std::isfinite(row.score),
            "an entry of its index is invalid");
    next_token += row.length;
  }
  require(next_token == header.tokens, "its index disagrees with its header");
}

Example TokenFile::row(int64_t index) const {
  if (index < 0 || index >= rows()) {
    fail(ErrorKind::kInternal, "there is no row {} in a token file of {}", index, rows());
  }
  const TokenFileRow& row = index_[index];
  return {.ids = ids_.subspan(row.first_token, row.length),
          .second_segment = row.second_segment,
          .class_id = row.class_id,
          .score = row.score};
}

TokenFileWriter::TokenFileWriter(const fs::path& path)
    : path_(path),
      scratch_(fs::absolute(path).parent_path(), ".tokens-"),
      ids_file_(File::create(scratch_.path() / "ids")),
      index_file_(File::create(scratch_.path() / "index")) {
  const TokenFileHeader placeholder;
  ids_file_.write(&placeholder, sizeof placeholder);
}

void TokenFileWriter::add(const Example& example) {
  ids_.insert(ids_.end(), example.ids.begin(), example.ids.end());
  index_.push_back({.first_token = tokens_,
                    .length = static_cast<int32_t>(example.ids.size()),
                    .second_segment = example.second_segment,
                    .class_id = example.class_id,
                    .score = example.score});
  ++rows_;
  tokens_ += std::ssize(example.ids);
  if (ids_.size() >= kBufferedTokens || index_.size() >= kBufferedRows) flush();
}

void TokenFileWriter::flush() {
  ids_file_.write(ids_.data(), std::span(ids_).size_bytes());
  index_file_.write(index_.data(), std::span(index_).size_bytes());
  ids_.clear();
  index_.clear();
}

void TokenFileWriter::finish() {
  flush();
  File index = File::open(index_file_.path());
  std::vector<char> chunk(64 * kKiB);
  int64_t offset = index_offset(tokens_);
  while (const size_t got = index.read(chunk.data(), chunk.size())) {
    ids_file_.write_at(offset, chunk.data(), got);
    offset += got;
  }
  const TokenFileHeader header{.rows = rows_, .tokens = tokens_};
  ids_file_.write_at(0, &header, sizeof header);
  ids_file_.sync();
  rename_durably(ids_file_.path(), path_);
}

}  // namespace berth
