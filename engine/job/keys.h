#pragma once

// A job's keys, as job.proto declares them.

#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"

namespace berth {

struct JobKey {
  std::string name;  // Spelled with `_`.
  bool is_boolean = false;
  const google::protobuf::FieldDescriptor* field = nullptr;
  const v1::KeyOptions* options = nullptr;
};

// In the order of JobSpec.
std::vector<JobKey> job_keys();

// Has each declared `default`, and nothing else.
const v1::JobSpec& default_job();

// Gives unset and empty keys their defaults, and holds each to its choices or range. Throws BadKey.
void apply_key_options(v1::JobSpec& job);

std::vector<std::string_view> split_list(std::string_view list, char separator = ' ');

}  // namespace berth
