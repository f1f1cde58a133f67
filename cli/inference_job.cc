#include "cli/inference_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/data_inputs.h"
#include "cli/terminal.h"
#include "engine/data/format.h"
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
    const std::string name = own_name_of(key);
    if (std::ranges::count(inference_keys(), name) == 0) {
      bad_input("--{} is not a flag of this command, whose job keys are {}", key,
                fmt::join(inference_keys(), ", "));
    }
    key = name;
  }
  return flags;
}

// Those that say where the model and the rows are, which must be found before the rest is known.
JobFlags flags_of_inputs(const Arguments& arguments, const JobFlags& given) {
  JobFlags flags = {{"model", arguments.model}};
  for (const std::string& file : arguments.data_files) {
    if (file.empty()) bad_input("FILE is empty: give the path of the rows to read");
    flags.emplace_back("validation_file", file == "-" ? kStandardInput : file);
  }
  for (const auto& [key, value] : given) {
    if (key == "model_revision" || key == "task" || key == "encoding" ||
        key.starts_with("base_model") || key.starts_with("dataset_") ||
        key == "validation_split_name") {
      flags.emplace_back(key, value);
    }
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

LocalJob locate_inference_job(const Arguments& arguments, v1::Purpose purpose, Venue venue) {
  JobFlags given = checked_flags(arguments.job_flags);
  const bool has_format =
      std::ranges::count(given, "output_format", &JobFlags::value_type::first) > 0;
  if (purpose == v1::PURPOSE_PREDICT && !has_format && data_extension(arguments.output) == ".csv") {
    given.emplace_back("output_format", "csv");
  }
  LocalJob job{.spec = read_job({}, flags_of_inputs(arguments, given)), .mining = arguments.mining};
  if (!job.spec.has_validation_file() && !job.spec.has_dataset_name()) {
    bad_input("FILE is required: give the rows' path, - for standard input, or --dataset_name");
  }
  locate_data(job, purpose);
  const LocalModel model = locate_model_of(job, ModelParts::kWeights, venue, arguments);
  const v1::JobSpec located = job.spec;

  const nlohmann::json report = berths_report(job.files.model_dir);
  JobFlags flags = given;
  if (!located.has_encoding())
    std::erase_if(flags, [](auto& flag) { return flag.first == "encoding"; });
  flags.emplace_back("model", arguments.model);
  const JobFlags found = inherited_settings(job.files.model_dir, report, flags,
                                            job.files.validation(located), purpose);
  if (!found.empty()) {
    print_message(fmt::format("From the model's {}: {}",
                              report.is_null() ? "files" : job_settings_file(job.files.model_dir),
                              describe_settings(found)));
  }

  flags.insert(flags.end(), found.begin(), found.end());
  job.spec = read_job({}, flags);
  job.spec.set_model(located.model());
  job.spec.set_validation_file(located.validation_file());
  if (located.has_dataset_revision()) job.spec.set_dataset_revision(located.dataset_revision());
  for (const auto& flag : given) refuse_if_unused(flag.first, job.spec, purpose);
  refuse_guessed_pooling(job.spec, model);
  return job;
}

}  // namespace berth
