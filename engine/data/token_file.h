#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "common/files.h"
#include "engine/nn/example.h"

namespace berth {

// What the model's embedding tables can look up.
struct TokenLimits {
  int32_t vocab_size = 0;
  int32_t type_vocab_size = 0;  // 0 if it has no token types.
};

// An entry of a token file's index, as stored. docs/architecture.md has the whole format.
struct TokenFileRow {
  int64_t start = 0;  // In the body, whose unit is an int32.
  int32_t length = 0;
  int32_t second_segment = 0;
  int32_t class_id = 0;
  float score = 0;
  int64_t input_row = 0;
  int32_t annotations = 0;
  int32_t words = 0;
  int64_t word_text_bytes = 0;
};

// A tokenised data set, mapped into memory so that a process's own memory does not follow its size.
class TokenFile {
 public:
  // Throws kBadInput if the file is damaged or of another version.
  explicit TokenFile(const fs::path& path);

  int64_t rows() const { return std::ssize(index_); }
  // Valid for as long as the file is open.
  Example row(int64_t index) const;
  // So that a reader of every row does not come to look as large as the file. Rows stay valid.
  void release_pages() const { file_.release_pages(); }

 private:
  MappedFile file_;
  std::span<const int32_t> body_;
  std::span<const TokenFileRow> index_;
};

// Writes a token file through fixed buffers. Nothing appears at `path` until finish().
class TokenFileWriter {
 public:
  explicit TokenFileWriter(const fs::path& path);

  // The example has at least one token.
  void add(const Example& example);
  void finish();

 private:
  void flush();

  fs::path path_;
  TempDir scratch_;
  File body_file_;
  File index_file_;  // Appended to the other at the end.
  std::vector<int32_t> body_;
  std::vector<TokenFileRow> index_;
  int64_t rows_ = 0;
  int64_t body_size_ = 0;
};

}  // namespace berth
