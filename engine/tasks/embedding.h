#ifndef BERTH_ENGINE_TASKS_EMBEDDING_H_
#define BERTH_ENGINE_TASKS_EMBEDDING_H_

#include "engine/tasks/task.h"

namespace berth {

// One model embeds each of a row's texts, and a loss compares them.
std::unique_ptr<Task> make_embedding_task(const v1::PreparedJob& job);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_EMBEDDING_H_
