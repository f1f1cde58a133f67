#include "engine/train/result_size.h"

#include <algorithm>

#include "common/units.h"
#include "engine/hf/folder.h"
#include "engine/job/cadence.h"
#include "engine/step/trainer.h"
#include "engine/tasks/score/class_results.h"
#include "engine/tasks/task.h"
#include "engine/train/adapter_files.h"

namespace berth {
namespace {

constexpr int64_t kRoomForHeader = 128 * kKiB;
constexpr int64_t kFloatBytes = sizeof(float);

int64_t best_bytes(const v1::JobSpec& job, const v1::Plan& plan) {
  if (!job.load_best_model_at_end() || plan.frozen_parameters() == 0) return 0;
  return kRoomForHeader + kFloatBytes * trained_parameters(plan);
}

int64_t adapter_bytes(const v1::PreparedJob& job, const v1::Plan& plan) {
  if (plan.adapter_parameters() == 0) return 0;
  return kRoomForHeader +
         kFloatBytes * (trained_parameters(plan) + tied_decoder_values(config_for_job(job)));
}

// In report.json, its page and the model card.
int64_t class_report_bytes(const v1::DataSummary& data) {
  constexpr int64_t kEachClass = 1000, kEachCell = 2, kEachDrawnCell = 400;
  if (data.validation_rows() == 0) return 0;
  const int64_t classes = data.labels_size();
  const int64_t side = std::min<int64_t>(classes, kMostClassesInMatrix) + 1;
  const int64_t drawn = std::min<int64_t>(classes, kMostRankedClasses) + 1;
  return kEachClass * classes + kEachCell * side * side + kEachDrawnCell * drawn * drawn;
}

int64_t prediction_bytes(const v1::PreparedJob& job) {
  const ModelConfig config = config_for_job(job);
  return predictions_disk_bytes(job, config.head == Head::kPooling ? config.embedding_size() : 0);
}

int64_t evaluation_bytes(const v1::PreparedJob& job) {
  const ModelConfig config = config_for_job(job);
  const auto to_score = task_of(job.job()).scoring_disk_bytes;
  return 32 * job.data().validation_rows() * config.texts_per_row +
         (to_score != nullptr ? to_score(job, config) : 0);
}

int64_t size_if_there(const fs::path& file) {
  std::error_code absent;
  const uintmax_t size = fs::file_size(file, absent);
  return absent ? 0 : static_cast<int64_t>(size);
}

}  // namespace

ResultSize result_size(const v1::PreparedJob& job, const v1::Plan& plan,
                       const fs::path& model_dir) {
  const ModelConfig config = config_for_job(job);
  // An embedding model is saved with its pooler.
  const int64_t embedding = config.head == Head::kPooling ? config.hidden_size : 0;
  ResultSize size{
      .weights = kRoomForHeader + kFloatBytes * (plan.parameters() + embedding * (embedding + 1)),
      .best = best_bytes(job.job(), plan),
      .description = kMiB + 16 * static_cast<int64_t>(plan.ByteSizeLong()) +
                     2 * std::ssize(job.model_config()),
      .classes = class_report_bytes(job.data()),
      .logs = log_disk_bytes(job.job(), plan),
      .evaluation = evaluation_bytes(job)};
  const fs::path tokenizer = transformer_folder(model_dir);
  // Where there is no tokenizer.json, the result gains one that spells the vocabulary out again.
  const int copies = fs::exists(tokenizer / kStoredTokenizerFile) ? 1 : 4;
  for (const char* name : kTokenizerFiles) {
    size.description += copies * size_if_there(tokenizer / name);
  }
  for (const std::string& name : side_files(model_dir)) {
    size.description += size_if_there(model_dir / name);
  }
  // Dense modules have files of their own, for which no room is set aside with the weights'.
  for (const v1::DenseModule& module : job.dense_modules()) {
    size.description += kFloatBytes * (module.inputs() + 1L) * module.outputs();
  }
  // An adapter has a description of its own.
  if (config.lora) size.description = 2 * size.description + adapter_bytes(job, plan);
  size.description += size.classes + prediction_bytes(job);
  return size;
}

int64_t result_bulk_bytes(const v1::PreparedJob& job, const v1::Plan& plan) {
  int64_t of_rows = 0;
  if (job.data().validation_rows() > 0) {
    of_rows = prediction_bytes(job);
    if (job.purpose() != v1::PURPOSE_PREDICT) of_rows += evaluation_bytes(job);
  }
  if (job.purpose() != v1::PURPOSE_TRAIN) return of_rows;
  return kFloatBytes * plan.parameters() + best_bytes(job.job(), plan) + adapter_bytes(job, plan) +
         of_rows;
}

int64_t log_disk_bytes(const v1::JobSpec& job, const v1::Plan& plan) {
  // More than a line of each log takes.
  constexpr int64_t kStepBytes = 256, kEvaluationBytes = 384;
  const int64_t steps = std::max<int64_t>(plan.steps(), 1);
  const int64_t evaluate_every = job.has_eval_steps()
                                     ? cadence_in_steps(job.eval_steps(), steps)
                                     : plan.data().train_rows() / std::max(job.batch_size(), 1);
  const int64_t evaluations =
      plan.data().validation_rows() > 0 ? ceil_div(steps, std::max<int64_t>(evaluate_every, 1)) : 0;
  return kStepBytes * ceil_div(steps, cadence_in_steps(job.logging_steps(), steps)) +
         kEvaluationBytes * evaluations;
}

}  // namespace berth
