#include "engine/task/task.h"

#include "engine/task/classification.h"
#include "engine/task/regression.h"

namespace berth {

std::unique_ptr<Task> make_task(const v1::PreparedJob& job) {
  if (job.job().task() == "regression") return make_regression_task();
  return make_classification_task(job.data().labels_size());
}

}  // namespace berth
