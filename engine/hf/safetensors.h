#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/files.h"
#include "common/units.h"
#include "engine/hf/tensor_file.h"

namespace berth {

// A model with a thousand tensors has a header of about 100 KiB.
inline constexpr uint64_t kMaxHeaderBytes = 4 * kMiB;

struct StateTensor {
  std::string name;
  std::vector<int64_t> shape;
};

class SafetensorsReader : public TensorFile {
 public:
  explicit SafetensorsReader(const fs::path& path);
};

// All of a file of fp32 tensors that comes before their values, which follow in this order.
std::string safetensors_header(const std::vector<StateTensor>& entries);

// Writes fp32 tensors as they stream in, in the order in which they were listed.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const fs::path& path, const std::vector<StateTensor>& entries);

  void append(std::span<const float> values) { file_.write(values.data(), values.size_bytes()); }

 private:
  File file_;
};

}  // namespace berth
