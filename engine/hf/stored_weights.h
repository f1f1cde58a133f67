#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/hf/tensor_file.h"

namespace berth {

struct StoredTensor {
  const TensorFile* file = nullptr;
  const TensorFile::Entry* entry = nullptr;

  void expect(const std::vector<int64_t>& shape) const { file->expect(*entry, shape); }
  void read(int64_t first, std::span<float> values) const { file->read(*entry, first, values); }
};

// In the format that its name says. Throws kBadInput.
std::shared_ptr<const TensorFile> open_tensor_file(const fs::path& path);

// All the tensors of a model folder, in whichever format and however many files.
class StoredWeights {
 public:
  // Reads the files' headers alone. Throws kBadInput, naming a file that is missing or unsound.
  explicit StoredWeights(const fs::path& model_dir);

  // Reads through those files that have checksums, and throws kBadInput if one fails.
  void verify() const;

  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  // False if the folder has only their header, so that none can be read.
  bool has_values() const { return has_values_; }

  // The file that lists the tensors, for messages.
  const std::string& listing() const { return listing_; }

 private:
  void add_dense_modules(const fs::path& model_dir);

  std::string listing_;
  bool has_values_ = false;
  std::vector<std::shared_ptr<const TensorFile>> files_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace berth
