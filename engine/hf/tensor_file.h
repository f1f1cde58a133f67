#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "common/files.h"

namespace berth {

inline int64_t element_count(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

// Reads tensors from a file a piece at a time, without mapping or holding it. Each format derives
// from this to list the entries, and throws kBadInput unless the file holds just those.
class TensorFile {
 public:
  struct Entry {
    std::string name;
    std::string dtype;  // As safetensors spells it.
    std::vector<int64_t> shape;
    int64_t offset = 0;  // Of its first element in the file.
    int64_t bytes = 0;   // From there to the end of its last.
    // In elements, for each dimension. Empty if the elements lie end to end, in order.
    std::vector<int64_t> strides;
  };

  virtual ~TensorFile() = default;

  // If the format has checksums, reads the whole file and throws kBadInput unless they hold.
  virtual void verify() const {}

  const std::map<std::string, Entry>& entries() const { return entries_; }

  // Throws kBadInput unless the entry has that shape, of one or two dimensions, and a type that
  // read() converts.
  void expect(const Entry& entry, const std::vector<int64_t>& shape) const;

  // Fills `values` from element `first` on, of an entry that has passed expect().
  void read(const Entry& entry, int64_t first, std::span<float> values) const;

 protected:
  explicit TensorFile(const fs::path& path);

  const File& file() const { return file_; }
  // For messages. The folder may be one that the user has never seen.
  const std::string& name() const { return name_; }
  void add(Entry entry);

 private:
  void read_adjacent(const Entry& entry, int64_t first, std::span<float> values) const;
  void read_strided(const Entry& entry, int64_t first, std::span<float> values) const;

  File file_;
  std::string name_;
  std::map<std::string, Entry> entries_;
};

}  // namespace berth
