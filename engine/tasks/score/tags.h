#pragma once

// A tagger's scores and predictions.

#include <memory>

#include "engine/tasks/score/predictions.h"
#include "engine/tasks/score/scorer.h"

namespace berth {

std::unique_ptr<Scorer> make_tag_scorer(const Scoring& scoring);
std::unique_ptr<Predictor> make_tag_predictor(const v1::PreparedJob& job);

}  // namespace berth
