#include "cli/sweep/grid.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "common/job_data.h"
#include "common/sha256.h"
#include "engine/data/text.h"
#include "engine/job/foreign_keys.h"
#include "engine/job/json.h"
#include "engine/tasks/task.h"
#include "launch/train_run.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

constexpr size_t kLongestRunFolder = 120;
constexpr size_t kLongestRunName = 200;

struct VariedKey {
  std::string key;
  // Each is what the key's flag would be given: once, or for each item of a list.
  std::vector<std::vector<std::string>> values;
};

std::string own_key_name(std::string key) {
  std::ranges::replace(key, '-', '_');
  return own_name_of(key);
}

// KEY=A,B or, for a list, KEY=[A,B],[C].
VariedKey parse_varied(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) {
    bad_input("--vary takes KEY=VALUE,VALUE, as in seed=1,2,3, not {}", excerpt(text));
  }
  VariedKey varied{.key = own_key_name(std::string(trim_space(text.substr(0, equals))))};
  bool in_list = false;
  for (std::string item : split_at(std::string_view(text).substr(equals + 1), ",")) {
    if (!in_list) varied.values.emplace_back();
    if (!in_list && item.starts_with('[')) {
      item.erase(0, 1);
      in_list = true;
    }
    if (in_list && item.ends_with(']')) {
      item.pop_back();
      in_list = false;
    }
    varied.values.back().emplace_back(trim_space(item));
  }
  if (in_list) bad_input("--vary {} opens a list that is not closed", excerpt(text));
  return varied;
}

std::vector<VariedKey> varied_keys(const Arguments& arguments) {
  std::set<std::string> given = {"output_dir", "run_name"};
  for (const auto& [key, value] : arguments.job_flags) given.insert(own_key_name(key));
  std::vector<VariedKey> keys;
  size_t runs = 1;
  for (const std::string& text : arguments.varied) {
    const VariedKey& varied = keys.emplace_back(parse_varied(text));
    if (varied.key == "output_dir" || varied.key == "run_name") {
      bad_input("--vary cannot take {}: each run is given its own", varied.key);
    }
    if (!given.insert(varied.key).second)
      bad_input("{} is varied, and given in another flag too", varied.key);
    runs *= varied.values.size();
    if (runs > kMostSweepRuns) {
      bad_input("a sweep may have at most {} runs", kMostSweepRuns);
    }
  }
  return keys;
}

// It follows from the values as the job has them, so that 2e-5 and 0.00002 are one run, and the
// keys are in order of their names.
std::string folder_of_run(const ordered_json& settings) {
  const std::string described = describe_run_settings(nlohmann::json(settings));
  std::string name;
  for (const char c : described) {
    const bool is_plain =
        std::isalnum(c & 0xFF) != 0 || std::string_view("=._-+,").find(c) != name.npos;
    name += c == ' ' ? ',' : is_plain ? c : '_';
  }
  constexpr size_t kDigits = 8;
  const bool is_whole = name.size() <= kLongestRunFolder &&
                        std::ranges::count(name, '_') == std::ranges::count(described, '_');
  return is_whole ? name
                  : name.substr(0, kLongestRunFolder) + "-" +
                        Sha256().update(described).finish().substr(0, kDigits);
}

// The job's own name comes first, if there is room for it.
std::string name_of_run(const std::string& of_job, const std::string& folder) {
  const std::string name = of_job.empty() ? folder : of_job + " " + folder;
  return name.size() <= kLongestRunName ? name : folder;
}

void require_metric(const v1::JobSpec& job, const std::string& metric) {
  if (metric == "train_loss") return;
  if (!job.has_validation_file() && !job.has_validation_split()) {
    bad_input("a sweep needs a validation_file or validation_split to rank its runs by");
  }
  const NameList metrics = task_of(job).metrics(job);
  if (metric.empty() || metric == "loss" || std::ranges::count(metrics, metric) > 0) return;
  bad_input("--metric {} is not one of {}: choose from loss, {}", excerpt(metric), job.task(),
            fmt::join(metrics, ", "));
}

class SweepLayout {
 public:
  SweepLayout(const Arguments& arguments, Venue venue)
      : arguments_(arguments),
        venue_(venue),
        keys_(varied_keys(arguments)),
        written_(JobDraft(arguments.job_file, arguments.job_flags).written()),
        sweep_{.folder = output_path(written_, arguments.job_file)} {}

  Sweep lay_out() {
    size_t count = 1;
    for (const VariedKey& varied : keys_) count *= varied.values.size();
    for (size_t index = 0; index < count; ++index) add_run(index, count);
    // Only now, so that no slip in a key waits for a download.
    std::map<std::string, LocalJob> located;
    for (SweepRun& run : sweep_.runs) {
      const v1::JobSpec spec = run.job.spec;
      const auto [found, is_new] = located.try_emplace(tokenization_of(spec));
      if (is_new) found->second = locate_inputs(spec, InputUse::kTrain, venue_, arguments_);
      run.job = found->second;
      run.job.spec = with_training_of(run.job.spec, spec);
      require_metric(run.job.spec, arguments_.metric);
    }
    return std::move(sweep_);
  }

 private:
  void add_run(size_t index, size_t stride) {
    SweepRun& run = sweep_.runs.emplace_back();
    std::ranges::copy_if(arguments_.job_flags, std::back_inserter(run.flags), [](const auto& flag) {
      return flag.first != "output_dir" && flag.first != "run_name";
    });
    std::vector<std::string> typed;
    for (const VariedKey& varied : keys_) {
      stride /= varied.values.size();
      const std::vector<std::string>& value = varied.values[index / stride % varied.values.size()];
      for (const std::string& item : value) run.flags.emplace_back(varied.key, item);
      typed.push_back(fmt::format("{}", fmt::join(value, ",")));
    }
    const ordered_json job = to_json(JobDraft(arguments_.job_file, run.flags).written());
    for (size_t i = 0; i < keys_.size(); ++i) {
      const std::string& key = keys_[i].key;
      const ordered_json value = job.value(key, ordered_json());
      // A path is shorter as it was typed.
      run.outcome.settings[key] = value.is_string() ? ordered_json(typed[i])
                                  : value.empty()   ? ordered_json()
                                                    : value;
    }
    const std::string folder = folder_of_run(run.outcome.settings);
    if (!folders_.insert(folder).second) {
      bad_input("--vary has a value twice: two runs have {}",
                describe_run_settings(run.outcome.settings));
    }
    run.flags.emplace_back("run_name", name_of_run(written_.run_name(), folder));
    run.outcome.name = sweep_.folder / folder;
    if (venue_ == Venue::kHere) run.flags.emplace_back("output_dir", run.outcome.name);
    run.job.spec = read_job(arguments_.job_file, run.flags);
    if (run.outcome.settings.contains("num_train_epochs") && run.job.spec.max_steps() > 0) {
      bad_input("num_train_epochs is varied, but max_steps overrides it; give --max_steps -1");
    }
  }

  const Arguments& arguments_;
  const Venue venue_;
  const std::vector<VariedKey> keys_;
  const v1::JobSpec written_;
  Sweep sweep_;
  std::set<std::string> folders_;
};

}  // namespace

Sweep lay_out_sweep(const Arguments& arguments, Venue venue) {
  return SweepLayout(arguments, venue).lay_out();
}

void HeldOutCheck::add(const SweepRun& run, const std::string& held_out_sha256) {
  ordered_json asked = ordered_json::object();
  for (const auto& entry : run.outcome.settings.items()) {
    const std::string& key = entry.key();
    if (key == "data_seed" || key == "stratify" || key == "filter" ||
        key.starts_with("validation_") || key.starts_with("train_") ||
        key.starts_with("dataset_")) {
      asked[key] = entry.value();
    }
  }
  const std::string settings = describe_run_settings(run.outcome.settings);
  const auto& [first, rows] =
      seen_.try_emplace(asked.dump(), settings, held_out_sha256).first->second;
  if (rows == held_out_sha256) return;
  bad_input(
      "{} and {} would hold out different rows, as they do not agree on which rows there are or "
      "which are copies of each other, and so their scores could not be compared. Give a "
      "validation_file, or set `validation_split_by: row`",
      first, settings);
}

}  // namespace berth
