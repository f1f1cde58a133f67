#pragma once

// The activation that sentence-transformers' CrossEncoder applies to a sequence head's outputs.

#include <nlohmann/json_fwd.hpp>

#include "engine/tasks/task.h"

namespace berth {

// Puts a folder's activation into the job's model_config, where earlier versions of that library
// kept it. Throws kBadInput for a CrossEncoder that berth would not run as the library does.
void follow_cross_encoder(const Preparation& given);

// What turns a single output into its score: the model's activation, unless it is training. Where
// the model names none, a reranker's is a sigmoid, as in that library.
using ScoreActivation = float (*)(float);
ScoreActivation score_activation(const v1::PreparedJob& job);

// Makes the result's config.json name the activation that goes with its head.
void write_activation(const v1::PreparedJob& job, nlohmann::json& config);

}  // namespace berth
