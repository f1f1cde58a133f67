#pragma once

// A tagger's scores and predictions.

#include <memory>
#include <string>
#include <vector>

#include "engine/tasks/score/predictions.h"
#include "engine/tasks/score/scorer.h"

namespace berth {

inline std::vector<std::string> tag_names(const v1::PreparedJob& job) {
  return {job.data().labels().begin(), job.data().labels().end()};
}

std::unique_ptr<Scorer> make_tag_scorer(const Scoring& scoring);
std::unique_ptr<Predictor> make_tag_predictor(const v1::PreparedJob& job);

}  // namespace berth
