#pragma once

#include "berth/v1/job.pb.h"
#include "engine/data/columns.h"

namespace berth {

// See TaskDefinition::resolve. The keys that only some losses take are checked once there is a
// loss.
void resolve_embedding(v1::JobSpec& job);

ColumnNeeds embedding_columns(const v1::JobSpec& job);

}  // namespace berth
