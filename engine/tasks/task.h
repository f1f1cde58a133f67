#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/models/config.h"
#include "engine/tasks/objective.h"
#include "engine/tasks/row_encoder.h"
#include "engine/tasks/score/predictions.h"
#include "engine/tasks/score/scorer.h"

namespace berth {

using NameList = std::vector<std::string_view>;

// A job whose model's configuration has been read, and whose data has not. What is put in
// prepared.data stands only if there is no file to read.
struct Preparation {
  const fs::path& model_dir;
  const ModelConfig& config;
  v1::PreparedJob& prepared;
  DataUse& use;
};

// What a task may remark on in a plan.
struct PlanFacts {
  const v1::PreparedJob& job;
  const ModelConfig& config;
  DeviceTraits device;
  int64_t batch_rows = 0;
  int32_t longest = 0;  // Of the rows, in tokens.
  int32_t typical_length = 0;
  bool accumulates = false;  // Whether some device trains on several micro-batches in a step.
  int64_t tokens_kept = 0;   // Of the largest micro-batch that is trained with no recomputation.
};

// All that is particular to a task, in the order in which a job meets it.
struct TaskDefinition {
  std::string_view name;
  std::string_view alias;

  // Those that it takes, of the keys that not every task does. "format conll" claims one value.
  NameList keys;
  // Checks them and fills in their defaults. Optional.
  void (*resolve)(v1::JobSpec&) = nullptr;
  // What evaluation reports besides the loss, or might, where that waits for the data.
  NameList (*metrics)(const v1::JobSpec&) = nullptr;

  ColumnNeeds (*columns)(const v1::JobSpec&) = nullptr;
  void (*tokenize)(const Tokenization&) = nullptr;
  // These settle what the job leaves to the model's folder, and to the data. Optional.
  void (*before_data)(const Preparation&) = nullptr;
  void (*after_data)(const Preparation&) = nullptr;
  // Once the files are read, these throw kBadInput if a key asks for a score that their labels do
  // not have, and if the training rows would leave the loss with nothing to learn from. Optional.
  void (*check_scores)(const v1::PreparedJob&) = nullptr;
  void (*check_training)(const v1::PreparedJob&, const TokenFile&) = nullptr;

  Head head = Head::kSequence;
  // Adjusts the head, and throws kBadInput if the model cannot do the task. Optional.
  void (*configure)(const v1::PreparedJob&, ModelConfig&) = nullptr;
  // A sentence each. Optional.
  std::vector<std::string> (*plan_notes)(const PlanFacts&) = nullptr;

  // The job must outlive these.
  std::unique_ptr<Objective> (*objective)(const v1::PreparedJob&) = nullptr;
  std::unique_ptr<Scorer> (*scorer)(const Scoring&) = nullptr;
  // What the host holds while it scores, if that is more than a few rows' outputs. Optional.
  int64_t (*scoring_bytes)(const v1::PreparedJob&, const ModelConfig&) = nullptr;
  // What it keeps on the disk meanwhile, if that is more than a few numbers for each row. Optional.
  int64_t (*scoring_disk_bytes)(const v1::PreparedJob&, const ModelConfig&) = nullptr;
  // Whether the validation rows are also scored before the first step. Optional.
  bool (*is_scored_untrained)(const v1::PreparedJob&) = nullptr;
  std::unique_ptr<Predictor> (*predictor)(const v1::PreparedJob&) = nullptr;  // Optional.

  // How a config.json shows that its model is for this task: its class's name ends in one of these,
  // and it has this problem_type, if any is given.
  NameList architectures;
  std::string_view problem_type;
  // The keys of a finished job that hold when its model is run on another file, besides those that
  // describe the files; and those of either kind that do not hold for predicting.
  NameList inherited;
  NameList only_to_evaluate;
};

// For a definition's `objective`, `scorer` and `predictor`.
template <typename Base, typename Derived, typename Given>
std::unique_ptr<Base> construct(const Given& given) {
  if constexpr (std::is_constructible_v<Derived, const Given&>) {
    return std::make_unique<Derived>(given);
  } else {
    return std::make_unique<Derived>();
  }
}

extern const TaskDefinition kClassificationTask, kRegressionTask, kMultiLabelTask,
    kTokenClassificationTask, kQuestionAnsweringTask, kEmbeddingTask, kRerankingTask, kMaskedLmTask,
    kCausalLmTask;
// The first is the one of a job that names none.
inline constexpr std::array kTasks{
    &kClassificationTask,      &kRegressionTask,        &kMultiLabelTask,
    &kTokenClassificationTask, &kQuestionAnsweringTask, &kEmbeddingTask,
    &kRerankingTask,           &kMaskedLmTask,          &kCausalLmTask};

// Throws kBadInput unless `name` is a task's, in its canonical spelling.
const TaskDefinition& task_named(std::string_view name);
// For a resolved job.
inline const TaskDefinition& task_of(const v1::JobSpec& job) { return task_named(job.task()); }
// The task that a model's files say it is for. Throws kBadInput if they do not tell.
const TaskDefinition& task_of_model(const fs::path& folder);

inline ColumnNeeds column_needs(const v1::JobSpec& job, v1::Purpose purpose) {
  ColumnNeeds needs = task_of(job).columns(job);
  // A ranking can be scored without a teacher.
  if (purpose != v1::PURPOSE_TRAIN && needs.kind == LabelKind::kScores) {
    needs.label = ColumnNeeds::Label::kOptional;
  }
  return purpose == v1::PURPOSE_PREDICT && !needs.corpus ? needs.for_prediction() : needs;
}
inline bool has_classes(const v1::JobSpec& job) { return task_of(job).columns(job).has_classes(); }

// Throws kBadInput if the training rows leave nothing to learn.
void check_training(const v1::PreparedJob& job, const TokenFile& rows);

// The model as the job runs it: with the job's head, labels and dropout. Throws kBadInput if the
// model cannot do the job's task.
ModelConfig config_for_job(const v1::PreparedJob& job);

// Takes from the model's folder what every task does: the length limit, if the job has none, and
// how texts are to be tokenised. It comes after the task's before_data.
void follow_model_folder(const Preparation& given);

// The config.json of the fine-tuned model.
std::string finetuned_config_json(const v1::PreparedJob& job);

// A step of resolve_job, after the data keys'. Refuses any key that the task would not use.
void resolve_task_keys(v1::JobSpec& job);

// Once the data is read: sets the metric for the best model, if the job has left that to the data.
// Throws kBadInput if it is a loss that the validation rows do not have.
void settle_best_metric(v1::PreparedJob& prepared);

// For messages.
std::string task_and_loss(const v1::JobSpec& job);

}  // namespace berth
