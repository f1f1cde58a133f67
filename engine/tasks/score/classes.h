#pragma once

// Scores of rows that have one class each.

#include <memory>

#include "engine/tasks/score/scorer.h"

namespace berth {

// The rows' logits end their outputs.
std::unique_ptr<Scorer> make_class_scorer(const Scoring& scoring);

// Throws kBadInput unless the job's positive_label is one of two classes, and any F1 that is to
// choose the best model has rows to be taken over.
void check_positive_label(const v1::PreparedJob& job);

}  // namespace berth
