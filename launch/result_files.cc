#include "launch/result_files.h"

#include <algorithm>
#include <map>

#include "common/artifact_store.h"
#include "common/error.h"
#include "common/job_data.h"
#include "common/sha256.h"
#include "engine/hf/folder.h"
#include "engine/hf/safetensors.h"
#include "engine/hf/settings_file.h"
#include "engine/report/files.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

constexpr int64_t kLargestReport = 16 * kMiB;

// Each file's SHA-256, which is empty if it is not known.
std::map<std::string, std::string> model_files_of(const ordered_json& report) {
  std::map<std::string, std::string> files = {{kConfigFile, ""}, {kWeightsFile, ""}};
  if (const auto listed = report.find("files"); listed != report.end()) {
    for (const auto& file : listed->items()) {
      if (file.value().is_string()) files[file.key()] = file.value();
    }
    return files;
  }
  // 0.4.0 listed none. It copied the tokenizer files that the model had, and changed only their
  // JSON.
  const ordered_json& job = report["job"];
  for (const auto& input : job["inputs"].items()) {
    const fs::path name = fs::path(input.key()).filename();
    if (std::ranges::count(kTokenizerFiles, name) == 0 || !input.value().is_string()) continue;
    files[name] = name.extension() == ".txt" ? input.value().get<std::string>() : "";
  }
  if (job.contains("task") && job["task"] == "embedding") {
    for (const char* name : kSentenceFiles) files[name] = "";
  }
  return files;
}

}  // namespace

std::optional<ordered_json> read_report(const fs::path& folder) {
  const fs::path file = folder / kReportName;
  if (!is_file(file) || fs::file_size(file) > kLargestReport) {
    return std::nullopt;
  }
  ordered_json report = ordered_json::parse(read_file(file), nullptr, /*allow_exceptions=*/false);
  if (!report.contains("plan") || !report.contains("job") || !report["job"].contains("inputs")) {
    return std::nullopt;
  }
  return report;
}

std::set<std::string> files_of_result(const ordered_json& report) {
  std::set<std::string> names = {kReportName, kReportPage, kMetricsLog, kTokenizerConfigFile};
  if (report.contains("validation")) names.insert(kEvaluationsLog);
  if (const ordered_json& job = report["job"]; job.contains("save_predictions")) {
    names.insert(job.contains("output_format") ? kPredictionTable : kPredictionLines);
  }
  for (const auto& [name, hash] : model_files_of(report)) names.insert(name);
  return names;
}

std::string damage_to_result(const fs::path& folder, const ordered_json& report) {
  try {
    for (const auto& [name, hash] : model_files_of(report)) {
      require_artifact_name(name);
      if (!fs::is_regular_file(folder / name)) return name + " is missing";
      if (!hash.empty()) {
        if (sha256_of_file(folder / name) != hash) return name + " is not as berth wrote it";
      } else if (name == kWeightsFile) {
        const SafetensorsReader whole(folder / name);
      } else {
        read_settings(folder, name);
      }
    }
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace berth
