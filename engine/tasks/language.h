#ifndef BERTH_ENGINE_TASKS_LANGUAGE_H_
#define BERTH_ENGINE_TASKS_LANGUAGE_H_

#include "engine/tasks/task.h"

namespace berth {

// masked-lm and causal-lm.
std::unique_ptr<Task> make_language_task(const v1::PreparedJob& job);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_LANGUAGE_H_
