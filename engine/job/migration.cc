#include "engine/job/migration.h"

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "common/json_text.h"
#include "engine/data/tag_scheme.h"
#include "engine/data/text.h"
#include "engine/job/json.h"
#include "engine/job/resolve.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

// Nothing if the record has been edited into something else.
std::optional<v1::JobSpec> job_in(const std::string& record) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  v1::JobSpec job;
  if (!JsonStringToMessage(record, &job, options).ok()) return std::nullopt;
  return job;
}

// Each is set only where it has an effect, since it would otherwise be refused.
v1::JobSpec keys_of_old_defaults(const v1::JobSpec& job, const v1::Plan& plan) {
  const v1::DataSummary& data = plan.data();
  const TaskDefinition& task = task_of(job);
  v1::JobSpec keys;
  keys.set_max_unknown_share(1);
  if (task.head == Head::kSequence || task.head == Head::kToken) {
    // The old releases recorded their choice only in these words.
    const bool kept = std::ranges::count(plan.notes(), "The model's own head is kept.") > 0;
    keys.set_head(job.head() != "auto" ? job.head() : kept ? "keep" : "new");
  }
  keys.set_max_length(job.max_length());
  *keys.mutable_labels() = data.labels();
  if (!data.labels().empty() || !data.label_column().empty()) keys.set_literal_labels(true);
  if (&task == &kClassificationTask && data.labels_size() == 2 && data.validation_rows() > 0) {
    keys.set_positive_label(data.labels(1));
  }
  if (&task == &kTokenClassificationTask && data.text_columns().empty()) {
    const auto says_numbered = [](const std::string& note) {
      return note.find(": the lines are numbered") != note.npos;
    };
    keys.add_text_columns(std::ranges::any_of(data.notes(), says_numbered) ? "1" : "0");
  }
  if (&task == &kMultiLabelTask) keys.set_empty_labels("none");
  if (&task == &kCausalLmTask) keys.set_append_eos_token(false);
  if (&task == &kEmbeddingTask) keys.set_use_prompts(false);
  if (job.has_validation_split()) {
    keys.set_data_seed(job.seed());
    keys.set_validation_split_by("row");
  }
  if (job.lr_scheduler_type() == "cosine_with_restarts") keys.set_num_cycles(1);
  return keys;
}

}  // namespace

bool has_old_defaults(std::string_view release) {
  return release.size() > 4 && release.starts_with("0.") && release[2] < '5' && release[3] == '.';
}

std::optional<Migration> migration_of(const StoredRun& stored, const v1::JobSpec& job) {
  const std::optional<v1::JobSpec> begun = job_in(stored.record);
  if (!begun) return std::nullopt;
  const nlohmann::json release = nlohmann::json::parse(stored.record)["began_in"];
  Migration migration;
  migration.began_in = release.is_string() ? release.get<std::string>() : stored.berth_version;
  if (!has_old_defaults(migration.began_in)) return std::nullopt;

  migration.keys = keys_of_old_defaults(*begun, stored.plan);
  // The notes that told which column it was are not stored any more, but the key is.
  if (release.is_string() && !migration.keys.text_columns().empty()) {
    *migration.keys.mutable_text_columns() = begun->text_columns();
  }
  std::vector<const google::protobuf::FieldDescriptor*> given;
  v1::JobSpec::GetReflection()->ListFields(job, &given);
  for (const auto* field : given) {
    if (field->name() == "head" && job.head() == "auto") continue;
    v1::JobSpec::GetReflection()->ClearField(&migration.keys, field);
  }
  // Tags that mark no entities have no such score now. Taken over words, it is the accuracy.
  const auto& tags = stored.plan.data().labels();
  const std::string& metric = begun->metric_for_best_model();
  if (&task_of(*begun) == &kTokenClassificationTask && !metric.empty() && metric != "loss" &&
      !TagScheme::of(std::vector(tags.begin(), tags.end()))) {
    migration.keys.set_metric_for_best_model("accuracy");
  }
  return migration;
}

StoredRun migrated(StoredRun stored, const InputHashes& inputs) {
  std::optional<v1::JobSpec> job = job_in(stored.record);
  if (!job || !has_old_defaults(stored.berth_version)) return stored;
  const std::optional<Migration> migration = migration_of(stored, *job);
  if (!migration) return stored;
  job->MergeFrom(migration->keys);

  InputHashes hashes;
  const nlohmann::json recorded = nlohmann::json::parse(stored.record)["inputs"];
  for (const auto& entry : recorded.items()) {
    if (entry.value().is_string()) hashes[entry.key()] = entry.value().get<std::string>();
  }
  for (const auto& [name, hash] : inputs) {
    if (name != "validation_file") hashes.try_emplace(name, hash);
  }
  stored.record = job_record(resolve_job(*job), hashes, migration->began_in);
  return stored;
}

std::string describe_keys(const Migration& migration) {
  std::vector<std::string> settings;
  const nlohmann::ordered_json keys = to_json(migration.keys);
  for (const auto& entry : keys.items()) {
    const nlohmann::ordered_json& value = entry.value();
    if (value.empty()) continue;
    const std::string text = value.is_array()
                                 ? "[" + excerpts(value.get<std::vector<std::string>>()) + "]"
                                 : as_text(value);
    settings.push_back(fmt::format("`{}: {}`", entry.key(), text));
  }
  return fmt::to_string(fmt::join(settings, ", "));
}

}  // namespace berth
