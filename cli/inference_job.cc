#include "cli/inference_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/terminal.h"
#include "engine/hf/settings_file.h"
#include "engine/job/foreign_keys.h"
#include "engine/job/idle_keys.h"
#include "engine/job/inheritance.h"
#include "engine/report/files.h"

namespace berth {
namespace {

// Null unless the folder has a report that berth wrote.
nlohmann::json berths_report(const fs::path& folder) {
  try {
    nlohmann::json report = read_settings(folder, job_settings_file(folder));
    if (report.contains("job") && report["job"].contains("inputs")) return report;
  } catch (const Error&) {
    print_message(fmt::format("The model's {} cannot be read, and is passed over.",
                              job_settings_file(folder)));
  }
  return {};
}

// A long list, as of labels, is cut short.
std::string describe_settings(const JobFlags& settings) {
  constexpr int kMostOfOneKey = 8;
  std::vector<std::string> flags;
  std::map<std::string, int> counts;
  for (const auto& [key, value] : settings) {
    const int earlier = counts[key]++;
    if (earlier < kMostOfOneKey) flags.push_back(fmt::format("--{} {:?}", key, value));
    if (earlier == kMostOfOneKey) flags.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(flags, " "));
}

JobFlags checked_flags(JobFlags flags) {
  for (auto& [key, value] : flags) {
    const auto synonym = key_synonyms().find(key);
    const std::string name = synonym == key_synonyms().end() ? key : std::string(synonym->second);
    if (std::ranges::count(inference_keys(), name) == 0) {
      bad_input("--{} is not a flag of this command, whose job keys are {}", key,
                fmt::join(inference_keys(), ", "));
    }
    key = name;
  }
  return flags;
}

}  // namespace

const std::vector<std::string>& inference_keys() {
  static const std::vector<std::string> keys = [] {
    std::vector<std::string> names;
    for (const JobKey& key : job_keys()) {
      if (key.options->inference()) names.push_back(key.name);
    }
    return names;
  }();
  return keys;
}

LocalJob locate_inference_job(const Arguments& arguments, v1::Purpose purpose) {
  if (arguments.data_file.empty()) bad_input("FILE is empty: give the path of the rows to read");
  const JobFlags given = checked_flags(arguments.job_flags);
  JobFlags of_the_model = {{"model", arguments.model}};
  for (const auto& [key, value] : given) {
    if (key == "model_revision" || key == "task" || key.starts_with("base_model")) {
      of_the_model.emplace_back(key, value);
    }
  }
  const v1::JobSpec named = read_job({}, of_the_model);
  LocalJob job;
  const CollectionUse use =
      purpose == v1::PURPOSE_MINE ? CollectionUse::kTrain : CollectionUse::kTest;
  job.files.validation_file =
      fs::absolute(locate_data_file("the file", arguments.data_file, use, "validation", job.files));
  const LocalModel model = locate_model_visibly(named, ModelParts::kWeights);
  if (model.joined) job.joined = model.joined->links;
  job.files.model_dir = fs::absolute(model.dir);

  const nlohmann::json report = berths_report(job.files.model_dir);
  JobFlags flags = given;
  flags.emplace_back("model", arguments.model);
  flags.emplace_back("validation_file", job.files.validation_file);
  const JobFlags found = inherited_settings(job.files.model_dir, report, flags, purpose);
  if (!found.empty()) {
    print_message(fmt::format("From the model's {}: {}",
                              report.is_null() ? "files" : job_settings_file(job.files.model_dir),
                              describe_settings(found)));
  }

  flags.insert(flags.end(), found.begin(), found.end());
  job.spec = read_job({}, flags);
  for (const auto& flag : given) refuse_if_unused(flag.first, job.spec.task(), purpose);
  refuse_guessed_pooling(job.spec, model);
  return job;
}

}  // namespace berth
