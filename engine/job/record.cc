#include "engine/job/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/data/format.h"
#include "engine/data/text.h"
#include "engine/job/json.h"
#include "engine/job/keys.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

bool shapes_the_result(const std::string& key) {
  const auto* field = v1::JobSpec::descriptor()->FindFieldByName(key);
  if (field == nullptr) return key != "inputs" && key != "began_in";
  return !field->options().GetExtension(v1::key).may_resume();
}

// An empty list is unset too, so that a new key does not keep a stored job from resuming.
ordered_json member_or_null(const ordered_json& object, const std::string& key) {
  return object.contains(key) && !object[key].empty() ? object[key] : ordered_json();
}

// Calls visit(key, value in a, value in b) where they differ. A missing member is null.
template <typename Visit>
void for_each_difference(const ordered_json& a, const ordered_json& b, const Visit& visit) {
  std::set<std::string> keys;
  for (const auto& entry : a.items()) keys.insert(entry.key());
  for (const auto& entry : b.items()) keys.insert(entry.key());
  for (const std::string& key : keys) {
    const ordered_json in_a = member_or_null(a, key);
    const ordered_json in_b = member_or_null(b, key);
    if (in_a != in_b) visit(key, in_a, in_b);
  }
}

std::string without_settling_keys(const std::string& text, bool is_migrated) {
  ordered_json record = ordered_json::parse(text);
  if (!record.is_object()) return text;
  for (const JobKey& key : job_keys()) {
    // The data cannot vouch for the head, so only an upgrade excuses another choice of it.
    if (key.options->settles() && (is_migrated || key.name != "head")) record.erase(key.name);
  }
  return record.dump();
}

std::vector<std::string> data_differences(const v1::DataSummary& before,
                                          const v1::DataSummary& after) {
  std::vector<std::string> differences;
  const auto compare = [&](std::string_view what, const auto& was, const auto& is) {
    if (was != is) differences.push_back(fmt::format("{} were {} and are now {}", what, was, is));
  };
  const auto compare_names = [&](std::string_view what, const auto& was, const auto& is) {
    if (std::ranges::equal(was, is)) return;
    const std::vector<std::string> then(was.begin(), was.end());
    const std::vector<std::string> now(is.begin(), is.end());
    differences.push_back(
        fmt::format("{} were {} and are now {}", what, excerpts(then), excerpts(now)));
  };
  // A format whose columns have no names may list none.
  if (!before.text_columns().empty() && !after.text_columns().empty()) {
    compare_names("the text's columns", before.text_columns(), after.text_columns());
  }
  if (!before.label_column().empty() && !after.label_column().empty()) {
    compare("the labels", "in " + excerpt(before.label_column()),
            "in " + excerpt(after.label_column()));
  }
  compare_names("the labels", before.labels(), after.labels());
  compare("the training rows", before.train_rows(), after.train_rows());
  compare("the validation rows", before.validation_rows(), after.validation_rows());
  compare("the training tokens", before.train_lengths().tokens(), after.train_lengths().tokens());
  compare("the validation tokens", before.validation_lengths().tokens(),
          after.validation_lengths().tokens());
  if (!differences.empty()) return differences;

  if (!std::ranges::equal(before.train_label_counts(), after.train_label_counts()) ||
      !std::ranges::equal(before.validation_label_counts(), after.validation_label_counts())) {
    differences.emplace_back("the labels have other counts");
  }
  if (!std::ranges::equal(before.train_lengths().histogram(), after.train_lengths().histogram())) {
    differences.emplace_back("the rows have other lengths");
  }
  return differences;
}

}  // namespace

v1::JobSpec without_private_names(v1::JobSpec job) {
  // A hub model's revision is always pinned, and a folder has none.
  if (!job.has_model_revision() || fs::path(job.model()).is_absolute()) job.clear_model();
  if (!job.has_base_model_revision() || fs::path(job.base_model()).is_absolute()) {
    job.clear_base_model();
  }
  if (!job.has_dataset_revision() || fs::path(job.dataset_name()).is_absolute()) {
    job.clear_dataset_name();
  }
  if (job.has_train_file()) job.set_train_file("*" + data_extension(job.train_file()));
  if (job.has_validation_file()) {
    job.set_validation_file("*" + data_extension(job.validation_file()));
  }
  job.clear_output_dir();
  job.clear_pool();
  return job;
}

v1::Plan publishable_plan(v1::Plan plan, const v1::PreparedJob& job) {
  *plan.mutable_notes() = job.notes();
  if (plan.has_data()) {
    plan.mutable_data()->clear_notes();
    plan.mutable_data()->clear_sample();
  }
  std::map<std::string, size_t> numbers;
  for (v1::DevicePlan& part : *plan.mutable_devices()) {
    if (part.has_device()) part.mutable_device()->clear_network_namespace();
    if (part.device().node().empty()) continue;
    const size_t number =
        numbers.try_emplace(part.device().node(), numbers.size() + 1).first->second;
    part.mutable_device()->set_node(fmt::format("node{}", number));
  }
  return plan;
}

std::string job_record(const v1::JobSpec& job, const InputHashes& input_hashes,
                       const std::string& began_in) {
  ordered_json record = to_json(without_private_names(job));
  if (!began_in.empty()) record["began_in"] = began_in;
  record["inputs"] = input_hashes;
  return record.dump();
}

std::vector<std::string> record_differences(const std::string& earlier, const std::string& now,
                                            const std::string& except_key) {
  const ordered_json before = ordered_json::parse(earlier);
  const ordered_json after = ordered_json::parse(now);
  const auto spell = [](const ordered_json& value) {
    return value.is_null() ? "unset" : value.dump();
  };
  std::vector<std::string> differences;
  for_each_difference(before, after, [&](const auto& key, const auto& was, const auto& is) {
    if (key == except_key || !shapes_the_result(key)) return;
    differences.push_back(fmt::format("{} was {} and is now {}", key, spell(was), spell(is)));
  });
  for_each_difference(member_or_null(before, "inputs"), member_or_null(after, "inputs"),
                      [&](const auto& name, const auto& was, const auto& is) {
                        const char* how = was.is_null()  ? "is new"
                                          : is.is_null() ? "is gone"
                                                         : "has other contents";
                        differences.push_back(fmt::format("{} {}", name, how));
                      });
  return differences;
}

std::vector<std::string> run_differences(const StoredRun& stored, const std::string& record,
                                         const v1::DataSummary& data,
                                         const std::string& except_key) {
  std::vector<std::string> differences = record_differences(stored.record, record, except_key);
  const bool is_migrated = ordered_json::parse(stored.record).contains("began_in");
  if (!record_differences(without_settling_keys(stored.record, is_migrated),
                          without_settling_keys(record, is_migrated), except_key)
           .empty()) {
    return differences;
  }
  const std::vector<std::string> in_data = data_differences(stored.plan.data(), data);
  if (in_data.empty()) return {};
  differences.insert(differences.end(), in_data.begin(), in_data.end());
  if (is_migrated)
    differences.emplace_back("the changelog has the key that reads the file as it was read then");
  return differences;
}

}  // namespace berth
