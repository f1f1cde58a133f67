#include "cli/inference_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/terminal.h"
#include "engine/data/format.h"
#include "engine/data/text.h"
#include "engine/hf/folder.h"
#include "engine/hf/settings_file.h"
#include "engine/models/config.h"
#include "engine/report/files.h"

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

std::string task_of_model(const fs::path& folder) {
  if (fs::exists(folder / kModulesFile)) return "embedding";
  const nlohmann::json config = read_settings(folder, kConfigFile);
  const nlohmann::json names = member_of(config, "architectures");
  const std::string name = names.is_array() && !names.empty() ? as_flag_value(names[0]) : "";
  const size_t labels = parse_model_config(config.dump()).labels.size();
  if (name.ends_with("ForSequenceClassification")) {
    const nlohmann::json problem = member_of(config, "problem_type");
    if (problem == "multi_label_classification") return "multi-label";
    return problem == "regression" || labels == 1 ? "regression" : "classification";
  }
  if (name.ends_with("ForTokenClassification")) return "token-classification";
  if (name.ends_with("ForMaskedLM") || name.ends_with("ForPreTraining")) return "masked-lm";
  if (name.ends_with("LMHeadModel") || name.ends_with("ForCausalLM")) return "causal-lm";
  if (name.ends_with("Model")) return "embedding";
  bad_input("the model's {} {}; pass --task", kConfigFile,
            name.empty() ? "names no architecture"
                         : fmt::format("names {}, which is none of berth's tasks", excerpt(name)));
}

// The settings of the job that made a model, as far as they bear on running it on another file.
class Inheritance {
 public:
  Inheritance(const nlohmann::json& report, const JobFlags& given)
      : job_(member_of(report, "job")),
        data_(member_of(member_of(report, "plan"), "data")),
        given_(given) {}

  JobFlags settings(const std::string& task, const fs::path& file, v1::Purpose purpose) && {
    take(job_, {"max_length"});
    if (member_of(job_, "task") != task) return std::move(taken_);
    const bool evaluates = purpose == v1::PURPOSE_EVALUATE;
    take(job_, {"label_separator", "line_by_line", "mlm_probability"});
    if (task == "masked-lm") take(job_, {"seed"});
    if (task == "embedding" && evaluates) take_loss();

    const bool is_alike = !has_flag(given_, "format") && is_like_the_jobs_files(file);
    // Not the encoding: a wrong one could misread the file, whereas a missing one is refused.
    if (is_alike) take(job_, {"format", "delimiter", "quoting", "header"});
    // An embedding job trains on several texts a row, and predicts on one.
    if ((is_alike || has_columns(file)) && (evaluates || task != "embedding")) {
      take(data_, {"text_columns"});
      const bool has_label = evaluates || task != "token-classification";
      if (has_label && !has_flag(given_, "loss")) take(data_, {"label_column"});
    }
    return std::move(taken_);
  }

 private:
  void take(const nlohmann::json& from, std::initializer_list<std::string> keys) {
    for (const std::string& key : keys) {
      const nlohmann::json value = member_of(from, key);
      if (has_flag(given_, key) || value == nlohmann::json("") ||
          (key == "format" && value == "auto"))
        continue;
      // A single value iterates as a list of one, and null as an empty one.
      for (const nlohmann::json& each : value) taken_.emplace_back(key, as_flag_value(each));
    }
  }

  // A loss that spans a batch is comparable only over batches of the same size.
  void take_loss() {
    take(job_, {"loss"});
    if (!has_flag(given_, "loss")) take(job_, {"score_range"});
    const nlohmann::json rows = member_of(data_, "train_rows");
    take({{"batch_size", std::min(rows, member_of(job_, "batch_size"))}}, {"batch_size"});
  }

  bool is_like_the_jobs_files(const fs::path& file) const {
    return std::ranges::any_of(std::array{"train_file", "validation_file"}, [&](const char* key) {
      return job_.contains(key) && data_extension(as_flag_value(job_[key])) == data_extension(file);
    });
  }

  bool has_columns(const fs::path& file) const {
    constexpr std::array<std::string_view, 6> kFormats = {"table", "csv",   "tsv",
                                                          "json",  "jsonl", "ndjson"};
    std::string format = data_extension(file).erase(0, 1);
    for (const auto& [key, value] : given_) {
      if (key == "format") format = fold_case(value);
    }
    return std::ranges::count(kFormats, format) > 0;
  }

  const nlohmann::json job_;
  const nlohmann::json data_;
  const JobFlags& given_;
  JobFlags taken_;
};

// Null unless the folder has a report that berth wrote.
nlohmann::json berths_report(const fs::path& folder) {
  try {
    nlohmann::json report = read_settings(folder, kReportName);
    if (member_of(report, "job").contains("inputs")) return report;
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
  JobFlags found;
  std::string task = named.task();
  if (!has_flag(flags, "task")) {
    const nlohmann::json trained = member_of(member_of(report, "job"), "task");
    task = trained.is_string() ? as_flag_value(trained) : task_of_model(job.files.model_dir);
    found.emplace_back("task", task);
  }
  std::ranges::move(Inheritance(report, flags).settings(task, arguments.data_file, purpose),
                    std::back_inserter(found));
  if (!found.empty()) {
    print_message(fmt::format("From the model's {}: {}", report.is_null() ? "files" : kReportName,
                              describe_settings(found)));
  }

  flags.insert(flags.end(), found.begin(), found.end());
  flags.emplace_back("model", arguments.model);
  flags.emplace_back("validation_file", job.files.validation_file);
  job.spec = read_job({}, flags);
  warn_of_guessed_pooling(job.spec, model);
  return job;
}

}  // namespace berth
