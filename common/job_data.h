#pragma once

// What the engine and the coordinator must both know of a job's data files and of what is made of
// them.

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"

namespace berth {

// Of a job whose rows are in several files.
inline constexpr int kMostDataParts = 500;

// What a report calls one of those after the first, which is train_file or validation_file.
inline std::string name_of_part(std::string_view role, size_t index) {
  return fmt::format("{}_file_{}", role, index + 1);
}

// `job`, with the other's values for all the keys that have no bearing on its token files.
inline v1::JobSpec with_training_of(v1::JobSpec job, v1::JobSpec other) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  for (int i = 0; i < v1::JobSpec::descriptor()->field_count(); ++i) {
    const auto* field = v1::JobSpec::descriptor()->field(i);
    const v1::KeyOptions& key = field->options().GetExtension(v1::key);
    if (key.same_plan() || key.same_tokens()) fields.push_back(field);
  }
  v1::JobSpec::GetReflection()->SwapFields(&job, &other, fields);
  return job;
}

// Equal for jobs whose files, if they are the same, make the same token files.
inline std::string tokenization_of(v1::JobSpec job) {
  return with_training_of(std::move(job), {}).SerializeAsString();
}

// In a result, or as the output of a job that predicts or mines. Such a file has the user's rows.
inline constexpr const char* kPredictionLines = "predictions.jsonl";
inline constexpr const char* kPredictionTable = "predictions.csv";

inline const char* predictions_file_name(const v1::JobSpec& job) {
  return job.has_output_format() ? kPredictionTable : kPredictionLines;
}
inline bool is_predictions_file(std::string_view name) {
  return name == kPredictionLines || name == kPredictionTable;
}

}  // namespace berth
