#include "engine/hf/weight_files.h"

#include <algorithm>

#include "engine/hf/folder.h"

namespace berth {

bool is_of_dense_module(const std::string& tensor) {
  for (size_t i = 0; i < kMostDenseModules; ++i) {
    if (tensor.starts_with(usual_dense_folder(i) + ".")) return true;
  }
  return false;
}

WeightFiles::WeightFiles(const fs::path& folder, const std::vector<StateTensor>& tensors) {
  std::map<std::string, std::vector<StateTensor>> by_subfolder;
  for (const auto& [name, shape] : tensors) {
    const std::string subfolder = is_of_dense_module(name) ? name.substr(0, name.find('.')) : "";
    by_subfolder[subfolder].push_back(
        {name.substr(subfolder.empty() ? 0 : subfolder.size() + 1), shape});
    awaited_.push_back({subfolder, static_cast<size_t>(element_count(shape))});
  }
  for (const auto& [subfolder, own] : by_subfolder) {
    fs::create_directories(folder / subfolder);
    writers_.try_emplace(subfolder, folder / subfolder / kWeightsFile, own);
  }
}

void WeightFiles::append(std::span<const float> values) {
  while (!values.empty()) {
    Awaited& next = awaited_.at(0);
    const size_t count = std::min(values.size(), next.values);
    writers_.at(next.subfolder).append(values.first(count));
    values = values.subspan(count);
    next.values -= count;
    if (next.values == 0) awaited_.pop_front();
  }
}

}  // namespace berth
