#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "common/files.h"
#include "engine/data/text.h"

namespace berth {

uint64_t hash_of_tokens(std::span<const int32_t> ids);

// For each row of a token file, its line and a hash of what makes it a copy of another. It is kept
// on disk, so that memory does not follow the number of rows.
class RowLedger {
 public:
  struct Entry {
    uint64_t hash = 0;
    int64_t line = 0;
  };

  // Makes a folder of its own in `parent`, for as long as it lives.
  explicit RowLedger(const fs::path& parent);

  void add(int64_t line, uint64_t hash);
  // Visits the entries in order, `count` at a time. The visitor may reorder those.
  void read(size_t count, const std::function<void(std::span<Entry>)>& visit);

  struct Placed {
    uint64_t hash = 0;
    int64_t first_copy = 0;  // The first row with the same hash, which may be this one.
    int64_t row = 0;
    int64_t line = 0;
  };
  // Gives all the entries, in order. They are in a file's mapping, which lasts for the call.
  void with_copies(const std::function<void(std::span<const Placed>)>& use);

 private:
  void flush();

  TempDir scratch_;
  File file_;
  std::vector<Entry> held_;
};

inline constexpr size_t kEntriesPerRead = 1 << 12;

// Those of `rows` that `others` has too. It holds `rows_at_once` of them, 16 bytes each, and reads
// `others` through for each such lot.
LineTally rows_also_in(RowLedger& rows, RowLedger& others, size_t rows_at_once = 1 << 22);

}  // namespace berth
