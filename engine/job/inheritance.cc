#include "engine/job/inheritance.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/data/format.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

bool has_flag(const JobFlags& flags, std::string_view key) {
  return std::ranges::any_of(flags, [&](const auto& flag) { return flag.first == key; });
}

// Null unless `object` is one, and has the key.
nlohmann::json member_of(const nlohmann::json& object, const std::string& key) {
  return object.contains(key) ? object[key] : nlohmann::json();
}

std::string as_flag_value(const nlohmann::json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

bool is_like_the_jobs_files(const nlohmann::json& job, const fs::path& file) {
  return std::ranges::any_of(std::array{"train_file", "validation_file"}, [&](const char* key) {
    return job.contains(key) && data_extension(as_flag_value(job[key])) == data_extension(file);
  });
}

bool has_columns(const fs::path& file, const JobFlags& given) {
  constexpr std::array<std::string_view, 6> kFormats = {"table", "csv",   "tsv",
                                                        "json",  "jsonl", "ndjson"};
  std::string format = data_extension(file).erase(0, 1);
  for (const auto& [key, value] : given) {
    if (key == "format") format = fold_case(value);
  }
  return std::ranges::count(kFormats, format) > 0;
}

}  // namespace

JobFlags inherited_settings(const fs::path& model_dir, const nlohmann::json& report,
                            const JobFlags& given, std::string_view named, const fs::path& file,
                            v1::Purpose purpose) {
  nlohmann::json job = member_of(report, "job");
  const nlohmann::json data = member_of(member_of(report, "plan"), "data");
  const nlohmann::json trained = member_of(job, "task");
  JobFlags taken;
  if (!has_flag(given, "task")) {
    named =
        trained.is_string() ? trained.get_ref<const std::string&>() : task_of_model(model_dir).name;
    taken.emplace_back("task", named);
  }
  const TaskDefinition& task = task_named(named);

  // Another loss may want other labels, or none.
  NameList left = has_flag(given, "loss") ? NameList{"score_range", "label_column"} : NameList{};
  if (purpose == v1::PURPOSE_PREDICT)
    left.insert(left.end(), task.only_to_evaluate.begin(), task.only_to_evaluate.end());
  const auto take = [&](const nlohmann::json& from, const NameList& keys) {
    for (const std::string_view key : keys) {
      const nlohmann::json value = member_of(from, std::string(key));
      const bool is_unset = value == nlohmann::json("") || (key == "format" && value == "auto");
      if (is_unset || has_flag(given, key) || std::ranges::count(left, key) > 0) continue;
      // A single value iterates as a list of one, and null as an empty one.
      for (const nlohmann::json& each : value) taken.emplace_back(key, as_flag_value(each));
    }
  };
  take(job, {"max_length"});
  if (trained != task.name) return taken;
  job["batch_size"] = std::min(member_of(data, "train_rows"), member_of(job, "batch_size"));
  take(job, task.inherited);
  const bool is_alike = !has_flag(given, "format") && is_like_the_jobs_files(job, file);
  // Not the encoding: a wrong one could misread the file, whereas a missing one is refused.
  if (is_alike) take(job, {"format", "delimiter", "quoting", "header"});
  if (is_alike || has_columns(file, given)) take(data, {"text_columns", "label_column"});
  return taken;
}

}  // namespace berth
