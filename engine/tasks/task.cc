#include "engine/tasks/task.h"

#include <algorithm>

#include "engine/tasks/embedding.h"
#include "engine/tasks/labelling.h"
#include "engine/tasks/language.h"
#include "engine/tasks/task_keys.h"

namespace berth {

std::unique_ptr<Task> make_task(const v1::PreparedJob& job) {
  const std::string& task = job.job().task();
  if (task == "embedding") return make_embedding_task(job);
  if (is_language_task(job.job())) return make_language_task(job);
  return make_labelling_task(job);
}

void train_each_micro_batch(const Lesson& lesson, const HeadGradient& head) {
  Arena& arena = lesson.model.device().arena();
  for (const MicroBatch& micro_batch : lesson.batch.mine) {
    const Forward forward(lesson.model, micro_batch, Forward::Mode::kTraining);
    const Tensor d_output = arena.like(forward.output().stream);
    {
      const ArenaScope head_scope(arena);
      head(forward, micro_batch, d_output);
    }
    forward.backward(d_output, &micro_batch == &lesson.batch.mine.back() ? lesson.done : nullptr);
  }
}

int64_t count_targets(const BatchRow& row) {
  const std::span<const int32_t> targets = row.example.annotations;
  return std::ssize(targets) - std::count(targets.begin(), targets.end(), kNoTarget);
}

int64_t count_targets(const Batch& batch) {
  int64_t count = 0;
  for (const BatchRow& row : batch.all) count += count_targets(row);
  return count;
}

std::vector<float> download_floats(Device& device, Tensor tensor) {
  std::vector<float> values(device.is_dry() ? 0 : tensor.size());
  device.download(values.data(), tensor);
  return values;
}

Tensor upload_classes(Device& device, int64_t size, std::span<const BatchRow> rows) {
  std::vector<int32_t> classes;
  for (const BatchRow& row : rows) classes.push_back(row.example.class_id);
  return upload_vector(device, DType::kI32, size, std::move(classes));
}

Tensor upload_scores(Device& device, int64_t size, std::span<const BatchRow> rows) {
  std::vector<float> scores;
  for (const BatchRow& row : rows) scores.push_back(row.example.score);
  return upload_vector(device, DType::kF32, size, std::move(scores));
}

}  // namespace berth
