#ifndef BERTH_ENGINE_CHECKPOINT_HEAD_CHOICE_H_
#define BERTH_ENGINE_CHECKPOINT_HEAD_CHOICE_H_

#include <cstdint>

#include "berth/v1/job.pb.h"

namespace berth {

// Applies the job's `head` key to a model whose own head has `stored_outputs`, 0 if it has none.
// Sets the job's head_rows if that head is kept, and notes the choice. Throws kBadInput if the job
// insists on a head that cannot serve.
void choose_head(int64_t stored_outputs, v1::PreparedJob& job);

}  // namespace berth

#endif  // BERTH_ENGINE_CHECKPOINT_HEAD_CHOICE_H_
