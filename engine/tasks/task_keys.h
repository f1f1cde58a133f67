#ifndef BERTH_ENGINE_TASKS_TASK_KEYS_H_
#define BERTH_ENGINE_TASKS_TASK_KEYS_H_

// The part of a job whose meaning depends on its task.

#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"

namespace berth {

// The most texts in a row of the multiple-negatives loss: an anchor, a positive and negatives.
inline constexpr int kMaxTextsPerRow = 64;

bool is_language_task(const v1::JobSpec& job);
// Whether a resolved job's labels are names from a fixed set.
bool has_classes(const v1::JobSpec& job);

// The loss of an embedding job that names none.
inline const char* default_loss(bool labelled) {
  return labelled ? "cosine" : "multiple-negatives";
}

// What evaluation reports for a resolved job, "loss" first. For an embedding job whose loss is not
// yet settled, what it might report.
std::vector<std::string_view> metric_names(const v1::JobSpec& job);

// A step of resolve_job, after the data keys'. Refuses any key that the task would not use.
void resolve_task_keys(v1::JobSpec& job);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_TASK_KEYS_H_
