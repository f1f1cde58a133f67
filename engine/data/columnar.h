#pragma once

// Parquet and Arrow files. Apache's libraries read them, in a module, and each row comes out as a
// JSON object, so that all that holds of JSON's lists and paths holds of them too.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/units.h"
#include "engine/data/data_file.h"

namespace berth {

// A dictionary or a run of equal values packs honest data far better than gzip does, so more of a
// file is exempt from kMaxGzipRatio.
inline constexpr int64_t kColumnarBytesOfAnyRatio = 256 * kMiB;

struct ColumnChoice {
  // Names, or paths that start with one. A column whose values cannot be text is refused by name.
  std::vector<std::string> needed;
  bool with_others = false;  // As far as their types are sure to be readable.
};

// All of it throws kBadInput for a file that is damaged or past a limit.
class ColumnarFile {
 public:
  virtual ~ColumnarFile() = default;

  virtual std::vector<std::string> names() const = 0;
  // What `datasets` has noted in the schema, as JSON, or nothing.
  virtual std::string dataset_info() const = 0;

  // Call once, before either of the others.
  virtual void select(const ColumnChoice& columns) = 0;
  // The object is valid until the next call.
  virtual bool next(std::string_view& object) = 0;
  // Unpacks all that is left and keeps none of it, which finds a fault much sooner than next().
  virtual void check() = 0;
};

// By its first bytes.
bool is_columnar(const DataFile& file);

std::unique_ptr<ColumnarFile> open_columnar(const DataFile& file);

}  // namespace berth
