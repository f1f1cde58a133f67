#include <fmt/format.h>

#include <algorithm>

#include "engine/tasks/score/ranking.h"
#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

void resolve_task(v1::JobSpec& job) {
  Choices choices;
  for (const TaskDefinition* task : kTasks) {
    choices.supported.push_back(task->name);
    choices.aliases.emplace_back(task->alias, task->name);
  }
  job.set_task(choose("task", job.task(), choices));
}

void refuse_other_tasks_keys(const v1::JobSpec& job) {
  // A task may claim a key, or one value of it.
  const auto check = [&](const std::string& key, const std::string& claim) {
    NameList takers;
    for (const TaskDefinition* task : kTasks) {
      if (std::ranges::count(task->keys, claim) > 0) takers.push_back(task->name);
    }
    if (takers.empty() || std::ranges::count(takers, job.task()) > 0) return;
    throw BadKey(key, fmt::format("{} is for {}, but task is {}", claim, fmt::join(takers, " and "),
                                  job.task()));
  };
  std::vector<const google::protobuf::FieldDescriptor*> given;
  v1::JobSpec::GetReflection()->ListFields(job, &given);
  for (const auto* field : given) check(field->name(), field->name());
  check("format", "format " + job.format());
}

void check_columns(const v1::JobSpec& job) {
  using Texts = ColumnNeeds::Texts;
  const ColumnNeeds needs = task_of(job).columns(job);
  const int texts = job.text_columns_size();
  const auto at_most = [&](int most, std::string_view row) {
    if (texts > most) bad_key("text_columns", "names {} columns, but a row is {}", texts, row);
  };
  if (needs.texts == Texts::kOne || needs.texts == Texts::kWords)
    at_most(1, "one text for " + job.task());
  if (needs.texts == Texts::kOneOrPair) at_most(2, "one text or a pair");
  if (needs.texts == Texts::kPair) at_most(2, "a pair when it has a label");
  if (needs.texts == Texts::kQuestion) at_most(2, "a question and its context");
  if (job.has_label_column() && !job.label_columns().empty()) {
    bad_key("label_columns", "takes the place of label_column; give only one");
  }
  at_most(kMaxTextsPerRow, fmt::format("at most {} texts", kMaxTextsPerRow));
  for (const auto& [key, is_given] : {std::pair("label_column", job.has_label_column()),
                                      {"ignore_labels", !job.ignore_labels().empty()},
                                      {"literal_labels", job.has_literal_labels()}}) {
    const bool has_none =
        needs.label == ColumnNeeds::Label::kIgnored || needs.label == ColumnNeeds::Label::kRefused;
    if (is_given && has_none)
      bad_key(key, "is for tasks with labels, but task is {}", task_and_loss(job));
  }
  if (!job.labels().empty() && !needs.has_classes()) {
    bad_key("labels", "names classes, but task is {}", job.task());
  }
}

std::string metric_named(const v1::JobSpec& job) {
  std::string_view name = job.metric_for_best_model();
  constexpr std::string_view kPrefix = "eval_";
  if (same_word(name.substr(0, kPrefix.size()), kPrefix)) name.remove_prefix(kPrefix.size());
  if (same_word(name, "matthews_correlation")) name = "matthews";
  if (same_word(name, "auc")) name = "roc_auc";
  NameList metrics = task_of(job).metrics(job);
  metrics.insert(metrics.begin(), "loss");
  for (const std::string_view metric : metrics) {
    if (same_word(name, metric)) return std::string(metric);
  }
  throw BadKey(
      "metric_for_best_model",
      fmt::format("metric_for_best_model: {:?} is not a metric of {}; choose from {}",
                  job.metric_for_best_model(), task_and_loss(job), fmt::join(metrics, ", ")));
}

void resolve_best_model(v1::JobSpec& job) {
  if (job.has_metric_for_best_model()) job.set_metric_for_best_model(metric_named(job));
  if (!job.load_best_model_at_end() && !job.has_early_stopping_patience()) {
    // A flag may turn load_best_model_at_end off in a file that names a metric.
    if (job.has_load_best_model_at_end()) {
      job.clear_load_best_model_at_end();
      job.clear_metric_for_best_model();
      job.clear_greater_is_better();
    }
    if (!job.has_metric_for_best_model() && !job.has_greater_is_better()) return;
    bad_key(job.has_metric_for_best_model() ? "metric_for_best_model" : "greater_is_better",
            "has no effect without load_best_model_at_end or early_stopping_patience");
  }
  // A job with no data at all can still be planned.
  if (job.has_train_file() && !job.has_validation_file() && !job.has_validation_split()) {
    bad_key(job.load_best_model_at_end() ? "load_best_model_at_end" : "early_stopping_patience",
            "needs a validation_file or validation_split to judge the model by");
  }
  if (!job.has_metric_for_best_model()) {
    // See settle_best_metric().
    if (std::ranges::count(task_of(job).metrics(job), kNdcg) > 0) return;
    job.set_metric_for_best_model("loss");
  }
  if (!job.has_greater_is_better()) {
    const std::string& metric = job.metric_for_best_model();
    job.set_greater_is_better(metric != "loss" && metric != "perplexity");
  }
}

}  // namespace

void settle_best_metric(v1::PreparedJob& prepared) {
  v1::JobSpec& job = *prepared.mutable_job();
  if (!job.load_best_model_at_end() && !job.has_early_stopping_patience()) return;
  const bool lacks_loss = prepared.data().validation_lacks_loss();
  if (!job.has_metric_for_best_model()) job.set_metric_for_best_model(lacks_loss ? kNdcg : "loss");
  resolve_best_model(job);
  if (lacks_loss && std::ranges::count(kSearchMetrics, job.metric_for_best_model()) == 0) {
    bad_key("metric_for_best_model", "is {}, but {} gives only a ranking to score. Choose {}",
            job.metric_for_best_model(), job.validation_file(), kNdcg);
  }
}

std::string task_and_loss(const v1::JobSpec& job) {
  return job.has_loss() ? fmt::format("{} with the {} loss", job.task(), job.loss()) : job.task();
}

void resolve_task_keys(v1::JobSpec& job) {
  resolve_task(job);
  refuse_other_tasks_keys(job);
  if (const auto resolve = task_of(job).resolve) resolve(job);
  check_columns(job);
  resolve_best_model(job);
}

}  // namespace berth
