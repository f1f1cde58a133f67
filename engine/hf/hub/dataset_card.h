#pragma once

// What the front matter of a data set's README.md says of its files and their columns.

#include <string>
#include <vector>

#include "common/files.h"
#include "engine/hf/dataset_layout.h"

namespace berth {

inline constexpr const char* kDatasetCardFile = "README.md";
// Its keys override the card's.
inline constexpr const char* kDatasetYamlFile = ".huggingface.yaml";

struct DatasetConfig {
  std::string name;
  bool is_default = false;
  std::string data_dir;
  SplitPatterns splits;  // Empty if they are to be inferred.
  // A key that tells `datasets` to read the files in some other way than they show, if it has one.
  std::string unheeded_key;
  // Its columns of classes, as a Parquet file's metadata has them. Empty if there is none.
  std::string features;
};

// From those two files of the folder, as far as it has them. There is always one. Throws kBadInput.
std::vector<DatasetConfig> read_dataset_configs(const std::string& name, const fs::path& folder);

}  // namespace berth
