#ifndef BERTH_ENGINE_DATA_TOKEN_FILE_H_
#define BERTH_ENGINE_DATA_TOKEN_FILE_H_

#include <cstdint>
#include <span>

#include "common/files.h"

namespace berth {

// One tokenised row, special tokens included.
struct Example {
  std::span<const int32_t> ids;
  int32_t second_segment = 0;  // Tokens from here on have type 1. ids.size() for a single text.
  int32_t class_id = 0;        // For classification.
  float score = 0;             // For regression.
};

// A tokenised data set, mapped into memory so that a process's own memory does not follow its size.
class TokenFile {
 public:
  explicit TokenFile(const fs::path& path);

  int64_t rows() const;
  // Valid for as long as the file is open.
  Example row(int64_t index) const;

 private:
  MappedFile file_;
};

}  // namespace berth

#endif  // BERTH_ENGINE_DATA_TOKEN_FILE_H_
