#pragma once

#include <string>
#include <vector>

#include "common/files.h"

namespace berth {

// One key of a job as its author wrote it, before anything is known of its type.
struct JobSetting {
  std::string key;
  std::vector<std::string> values;  // Empty for null.
  bool is_list = false;
  std::string origin;  // Opens a message: "job.yaml, line 3: ". Empty for a flag.
};

// The entries of a flat YAML or JSON mapping, in order. Throws kBadInput naming the line.
std::vector<JobSetting> read_job_settings(const fs::path& file);

}  // namespace berth
