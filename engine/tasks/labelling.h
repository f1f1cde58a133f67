#ifndef BERTH_ENGINE_TASKS_LABELLING_H_
#define BERTH_ENGINE_TASKS_LABELLING_H_

#include "engine/tasks/task.h"

namespace berth {

// The tasks whose head gives logits: classification, regression, multi-label and
// token-classification.
std::unique_ptr<Task> make_labelling_task(const v1::PreparedJob& job);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_LABELLING_H_
