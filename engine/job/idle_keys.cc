#include "engine/job/idle_keys.h"

#include <algorithm>

#include "common/error.h"
#include "engine/job/cadence.h"
#include "engine/tasks/task.h"

namespace berth {

std::vector<IdleKey> idle_keys(const v1::JobSpec& job) {
  std::vector<IdleKey> idle;
  const auto add = [&](bool is_set, const char* key, const NameList& causes, std::string_view why) {
    if (is_set) idle.push_back({key, causes, fmt::format("{} has no effect {}", key, why)});
  };
  if (job.lr_scheduler_type() == "constant") {
    constexpr const char* kWhy =
        "with the constant schedule; remove it, or set `lr_scheduler_type: constant_with_warmup`";
    add(job.warmup_steps() > 0, "warmup_steps", {"lr_scheduler_type"}, kWhy);
    add(job.warmup_ratio() > 0, "warmup_ratio", {"lr_scheduler_type"}, kWhy);
  } else if (job.warmup_steps() > 0) {
    add(job.warmup_ratio() > 0, "warmup_ratio", {"warmup_steps"},
        "beside warmup_steps; set one of them to 0");
  }
  if (job.lr_scheduler_type() != "cosine_with_restarts") {
    add(job.has_num_cycles(), "num_cycles", {"lr_scheduler_type"},
        "without `lr_scheduler_type: cosine_with_restarts`");
  }

  if (job.lora_r() == 0) {
    constexpr const char* kWhy =
        "without `lora_r`, which turns LoRA on; to carry on with an adapter, give its own rank";
    add(job.has_lora_alpha(), "lora_alpha", {"lora_r"}, kWhy);
    add(job.has_lora_dropout(), "lora_dropout", {"lora_r"}, kWhy);
    add(!job.lora_target_modules().empty(), "lora_target_modules", {"lora_r"}, kWhy);
  } else {
    add(job.has_freeze_embeddings() && !job.freeze_embeddings(), "freeze_embeddings", {"lora_r"},
        "with `lora_r`, which freezes the embeddings too; remove it");
  }

  // A job with no data at all can still be planned.
  if (job.has_train_file() && !job.has_validation_split()) {
    for (const auto& [key, is_set] : {std::pair("eval_steps", job.has_eval_steps()),
                                      {"save_predictions", job.save_predictions()},
                                      {"threshold", !job.threshold().empty()}}) {
      add(is_set && !job.has_validation_file(), key, {"validation_file", "validation_split"},
          "without a validation_file or validation_split to evaluate on");
    }
    add(job.stratify(), "stratify", {"validation_split"}, "without validation_split");
    add(job.has_data_seed(), "data_seed", {"validation_split"},
        "without validation_split; it is `seed` that decides the order of rows");
    add(job.has_validation_split_by(), "validation_split_by", {"validation_split"},
        "without validation_split");
  }

  if (job.has_train_file()) {
    add(!job.validation_filter().empty() && !job.has_validation_file(), "validation_filter",
        {"validation_file"}, "without a validation_file");
    for (const auto& [key, is_set] : {std::pair("keep_columns", !job.keep_columns().empty()),
                                      {"output_format", job.has_output_format()},
                                      {"top_k", job.has_top_k()}}) {
      add(is_set && !job.save_predictions(), key, {"save_predictions"},
          "in training without `save_predictions: true`");
    }
  }
  for (const auto& [key, is_set] : {std::pair("dataset_config_name", job.has_dataset_config_name()),
                                    {"dataset_revision", job.has_dataset_revision()},
                                    {"train_split_name", job.has_train_split_name()},
                                    {"validation_split_name", job.has_validation_split_name()}}) {
    add(is_set && !job.has_dataset_name(), key, {"dataset_name"}, "without dataset_name");
  }

  const TaskDefinition& task = task_of(job);
  if (task.head == Head::kPooling || &task == &kCausalLmTask) {
    add(job.head() != "auto", "head", {"task"},
        fmt::format("for {}, which has no head to keep or to make anew", task.name));
  }
  if (job.learning_rate() == 0) {
    idle.push_back({.key = "learning_rate",
                    .message = "learning_rate is 0, so nothing would be learned; to score a model "
                               "as it is, use `berth evaluate`"});
  }
  return idle;
}

void refuse_idle_keys(const v1::PreparedJob& prepared) {
  const v1::JobSpec& job = prepared.job();
  if (const std::vector<IdleKey> idle = idle_keys(job); !idle.empty()) {
    bad_input("{}", idle.front().message);
  }
  const int64_t steps = steps_of_job(job, prepared.data().train_rows());
  // max_steps: 1 is how a job is tried out.
  if (steps == 1 && !job.has_max_steps() && prepared.job().has_train_file() &&
      job.warmup_steps() + job.warmup_ratio() > 0) {
    bad_input(
        "the job has one step, and its warm-up starts from a rate of 0, so nothing would be "
        "learned; remove the warm-up, or raise num_train_epochs");
  }
  if (steps > 0 && job.warmup_steps() > static_cast<double>(steps)) {
    bad_input(
        "warmup_steps is {}, but the job ends at step {}, so it would never reach its "
        "learning_rate; lower warmup_steps, or make it a share of all steps, such as 0.1",
        job.warmup_steps(), steps);
  }
}

void refuse_if_unused(std::string_view key, const v1::JobSpec& job, v1::Purpose purpose) {
  // label_column, label_columns and labels are not here: the first two say what is not the text,
  // and the last names the classes.
  constexpr std::string_view kOnlyToScore[] = {
      "ignore_labels", "literal_labels", "empty_labels", "label_separator", "score_range",
      "loss",          "scale",          "margin",       "matryoshka_dims", "similarity_fn_name"};
  const bool names_positive_in_vain = key == "positive_label" && job.threshold().empty();
  if (purpose == v1::PURPOSE_PREDICT &&
      (std::ranges::count(kOnlyToScore, key) > 0 || names_positive_in_vain)) {
    bad_input("--{} has no effect on `berth predict`, which reads no labels and scores nothing",
              key);
  }
  if (purpose != v1::PURPOSE_PREDICT &&
      (key == "keep_columns" || key == "output_format" || key == "top_k")) {
    bad_input("--{} shapes predictions, and so is for `berth predict`", key);
  }
  constexpr std::string_view kOfLosses[] = {"loss", "scale", "matryoshka_dims", "score_range"};
  if (purpose == v1::PURPOSE_MINE && std::ranges::count(kOfLosses, key) > 0) {
    bad_input("--{} has no effect on `berth mine`, which takes no loss", key);
  }
  if (key == "seed" && job.task() != kMaskedLmTask.name) {
    bad_input("--seed has no effect here: outside training, only {} draws at random",
              kMaskedLmTask.name);
  }
}

}  // namespace berth
