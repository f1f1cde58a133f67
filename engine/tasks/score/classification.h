#ifndef BERTH_ENGINE_TASKS_SCORE_CLASSIFICATION_H_
#define BERTH_ENGINE_TASKS_SCORE_CLASSIFICATION_H_

#include "engine/tasks/score/scorer.h"

namespace berth {

// Takes the logits from the end of each readout, so it serves the softmax loss too.
std::unique_ptr<Scorer> make_classification_scorer(int classes);
std::unique_ptr<Scorer> make_multi_label_scorer(int labels);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_SCORE_CLASSIFICATION_H_
