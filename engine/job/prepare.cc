#include "engine/job/prepare.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "engine/job/adapter_as_model.h"
#include "engine/job/head_choice.h"
#include "engine/job/lora_targets.h"
#include "engine/job/resolve.h"
#include "engine/models/config.h"
#include "engine/models/folder_config.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

void settle_max_length(v1::JobSpec& job, const ModelConfig& config) {
  if (!job.has_max_length()) job.set_max_length(config.max_positions);
  if (job.max_length() > config.longest_text()) {
    bad_input("max_length is {}, but this model takes at most {} tokens", job.max_length(),
              config.longest_text());
  }
}

void settle_inference(const v1::JobSpec& job, const JobFiles& files, const ModelConfig& config,
                      DataUse& use) {
  if (files.validation_file.empty()) bad_input("there is no file to run the model on");
  const TaskDefinition& task = task_of(job);
  if (use.purpose == v1::PURPOSE_PREDICT && task.predictor == nullptr) {
    bad_input(
        "task is {}, which has no predictions; `berth evaluate` gives its {}, and `--task "
        "embedding` its embeddings",
        task.name, fmt::join(task.metrics(job), ", "));
  }
  if (use.purpose == v1::PURPOSE_MINE && &task != &kEmbeddingTask) {
    bad_input(
        "`berth mine` searches with a model of embeddings, but task is {}. To use this one's body "
        "as that, pass --task embedding",
        task.name);
  }
  if (has_classes(job)) use.model_labels = config.labels;
}

// What to plan for when there is no file: a batch of rows as long as the job allows.
void assume_data(const v1::JobSpec& job, v1::DataSummary& data) {
  data.set_label_column(job.label_column());
  if (has_classes(job)) {
    *data.mutable_labels() = job.labels().empty() ? job.label_columns() : job.labels();
    while (data.labels_size() < 2) data.add_labels(placeholder_label(data.labels_size()));
  }
  const int32_t length = job.max_length() * std::max(1, data.texts_per_row());
  v1::LengthStats& lengths = *data.mutable_train_lengths();
  lengths.set_rows(job.batch_size());
  lengths.set_tokens(int64_t{job.batch_size()} * length);
  lengths.set_shortest(length);
  lengths.set_longest(length);
  data.add_notes(
      fmt::format("There is no train_file, so every row is taken to have {}{} tokens.",
                  data.texts_per_row() > 0 ? fmt::format("{} texts of ", data.texts_per_row()) : "",
                  job.max_length()));
}

}  // namespace

v1::PreparedJob prepare_job(const v1::JobSpec& job, const JobFiles& files, const fs::path& out_dir,
                            v1::Purpose purpose, bool is_migrated,
                            const v1::DataSummary* tokenized) {
  v1::PreparedJob prepared;
  prepared.set_purpose(purpose);
  v1::JobSpec& resolved = *prepared.mutable_job() = resolve_job(job);
  prepared.set_model_config(read_model_config(files.model_dir));
  const ModelConfig config = parse_model_config(prepared.model_config());
  DataUse use{.purpose = purpose, .has_models_length = !resolved.has_max_length()};
  const TaskDefinition& task = task_of(resolved);
  if (task.before_data != nullptr) task.before_data({files.model_dir, config, prepared, use});
  follow_model_folder({files.model_dir, config, prepared, use});
  if (is_migrated)
    use.tokenizer = {.lower_case_first = use.tokenizer.lower_case_first,
                     .do_lower_case = use.tokenizer.do_lower_case};
  settle_max_length(resolved, config);
  if (purpose != v1::PURPOSE_TRAIN) settle_inference(resolved, files, config, use);
  follow_adapter(files.model_dir, prepared);
  // This refuses a task that the model cannot do, before any data is read.
  if (const ModelConfig tuned = config_for_job(prepared); tuned.lora) {
    for (std::string& name : match_lora_targets(resolved, tuned)) {
      prepared.add_lora_modules(std::move(name));
    }
  }

  const bool has_data = purpose != v1::PURPOSE_TRAIN || !files.train_file.empty();
  const TokenLimits limits{config.vocab_size, config.type_vocab_size};
  if (tokenized != nullptr) {
    *prepared.mutable_data() = *tokenized;
  } else if (has_data) {
    if (purpose == v1::PURPOSE_TRAIN) offer_own_head(files.model_dir, prepared, use);
    *prepared.mutable_data() = tokenize_data(resolved, files, limits, out_dir, use);
  } else {
    assume_data(resolved, *prepared.mutable_data());
  }
  if (task.after_data != nullptr) task.after_data({files.model_dir, config, prepared, use});
  settle_best_metric(prepared);
  if (has_data && !is_migrated) {
    if (task.check_scores != nullptr) task.check_scores(prepared);
    if (purpose == v1::PURPOSE_TRAIN) check_training(prepared, TokenFile(out_dir / kTrainTokens));
  }
  if (has_data) {
    inspect_pretrained(files.model_dir, prepared);
    account_for_adapter(files.model_dir, prepared);
  }
  if (purpose == v1::PURPOSE_TRAIN) require_something_to_train(prepared);
  note_adapters(prepared);
  return prepared;
}

bool reads_sentence_files(const v1::JobSpec& job) { return task_of(job).head == Head::kPooling; }

}  // namespace berth
