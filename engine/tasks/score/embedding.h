#ifndef BERTH_ENGINE_TASKS_SCORE_EMBEDDING_H_
#define BERTH_ENGINE_TASKS_SCORE_EMBEDDING_H_

#include "engine/tasks/score/scorer.h"

namespace berth {

// A loss that spans a batch is taken over each batch, and counts once for each of its rows.
std::unique_ptr<Scorer> make_embedding_scorer(const v1::PreparedJob& job,
                                              const fs::path& scratch_dir);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_SCORE_EMBEDDING_H_
