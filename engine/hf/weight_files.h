#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/hf/safetensors.h"

namespace berth {

// Whether a tensor's name begins with a usual_dense_folder().
bool is_of_dense_module(const std::string& tensor);

// Writes a model's fp32 tensors as they stream in, in the order in which they were listed. Each
// goes to kWeightsFile in the folder or, if it is a Dense module's, in that module's own.
class WeightFiles {
 public:
  WeightFiles(const fs::path& folder, const std::vector<StateTensor>& tensors);

  void append(std::span<const float> values);

 private:
  struct Awaited {
    std::string subfolder;
    size_t values = 0;
  };

  std::map<std::string, SafetensorsWriter> writers_;  // By subfolder.
  std::deque<Awaited> awaited_;
};

}  // namespace berth
