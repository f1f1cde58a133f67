#ifndef BERTH_ENGINE_TASKS_SCORE_TAGGING_H_
#define BERTH_ENGINE_TASKS_SCORE_TAGGING_H_

#include "engine/tasks/score/scorer.h"

namespace berth {

// Accuracy is over words. The rest are over entities, found as seqeval finds them by default. A
// word that has no token is taken to be predicted "O", and has no part in the loss.
std::unique_ptr<Scorer> make_tagging_scorer(const v1::DataSummary& data);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_SCORE_TAGGING_H_
