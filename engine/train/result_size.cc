#include "engine/train/result_size.h"

#include <algorithm>

#include "common/units.h"
#include "engine/hf/folder.h"
#include "engine/job/cadence.h"
#include "engine/step/trainer.h"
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
  const auto to_score = task_of(job.job()).scoring_disk_bytes;
  ResultSize size{
      .weights = kRoomForHeader + kFloatBytes * (plan.parameters() + embedding * (embedding + 1)),
      .best = best_bytes(job.job(), plan),
      .description = kMiB + 16 * static_cast<int64_t>(plan.ByteSizeLong()) +
                     2 * std::ssize(job.model_config()),
      .logs = log_disk_bytes(job.job(), plan),
      .evaluation = 32 * job.data().validation_rows() * config.texts_per_row +
                    (to_score != nullptr ? to_score(job, config) : 0)};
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
  return size;
}

int64_t result_weight_bytes(const v1::PreparedJob& job, const v1::Plan& plan) {
  return kFloatBytes * plan.parameters() + best_bytes(job.job(), plan) + adapter_bytes(job, plan);
}

int64_t log_disk_bytes(const v1::JobSpec& job, const v1::Plan& plan) {
  // More than a line of either log takes.
  constexpr int64_t kLineBytes = 256;
  const int64_t steps = std::max<int64_t>(plan.steps(), 1);
  const int64_t evaluate_every = job.has_eval_steps()
                                     ? cadence_in_steps(job.eval_steps(), steps)
                                     : plan.data().train_rows() / std::max(job.batch_size(), 1);
  const int64_t evaluations =
      plan.data().validation_rows() > 0 ? ceil_div(steps, std::max<int64_t>(evaluate_every, 1)) : 0;
  return kLineBytes * (ceil_div(steps, cadence_in_steps(job.logging_steps(), steps)) + evaluations);
}

}  // namespace berth
