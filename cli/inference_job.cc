#include "cli/inference_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/terminal.h"
#include "engine/hf/settings_file.h"
#include "engine/job/inheritance.h"
#include "engine/report/files.h"

namespace berth {
namespace {

// Null unless the folder has a report that berth wrote.
nlohmann::json berths_report(const fs::path& folder) {
  try {
    nlohmann::json report = read_settings(folder, kReportName);
    if (report.contains("job") && report["job"].contains("inputs")) return report;
  } catch (const Error&) {
    print_message(fmt::format("The model's {} cannot be read, and is passed over.", kReportName));
  }
  return {};
}

std::string describe_settings(const JobFlags& settings) {
  std::vector<std::string> flags;
  flags.reserve(settings.size());
  for (const auto& [key, value] : settings) flags.push_back(fmt::format("--{} {:?}", key, value));
  return fmt::format("{}", fmt::join(flags, " "));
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
  JobFlags flags = arguments.job_flags;
  JobFlags of_the_model = {{"model", arguments.model}};
  for (const auto& [key, value] : flags) {
    if (std::ranges::count(inference_keys(), key) == 0) {
      bad_input("--{} is not a flag of this command, whose job keys are {}", key,
                fmt::join(inference_keys(), ", "));
    }
    if (key == "model_revision" || key == "task") of_the_model.emplace_back(key, value);
  }
  const v1::JobSpec named = read_job({}, of_the_model);
  LocalJob job;
  job.files.validation_file = fs::absolute(checked_data_file("the file", arguments.data_file));
  const LocalModel model =
      locate_model_visibly(named.model(), named.model_revision(), ModelParts::kWeights);
  job.files.model_dir = fs::absolute(model.dir);

  const nlohmann::json report = berths_report(job.files.model_dir);
  const JobFlags found = inherited_settings(job.files.model_dir, report, flags, named.task(),
                                            arguments.data_file, purpose);
  if (!found.empty()) {
    print_message(fmt::format("From the model's {}: {}", report.is_null() ? "files" : kReportName,
                              describe_settings(found)));
  }

  flags.insert(flags.end(), found.begin(), found.end());
  flags.emplace_back("model", arguments.model);
  flags.emplace_back("validation_file", job.files.validation_file);
  job.spec = read_job({}, flags);
  refuse_guessed_pooling(job.spec, model);
  return job;
}

}  // namespace berth
