#pragma once

#include <memory>

#include "berth/v1/job.pb.h"
#include "engine/tasks/objective.h"

namespace berth {

// A row's output is each text's embedding, and then any logits of the loss's.
std::unique_ptr<Objective> make_embedding_objective(const v1::PreparedJob& job);

}  // namespace berth
