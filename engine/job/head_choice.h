#pragma once

#include "berth/v1/job.pb.h"
#include "common/files.h"
#include "engine/tasks/tokenize.h"

namespace berth {

// Before the data is read: tells `use` of the model's own head, if the job may keep it.
void offer_own_head(const fs::path& model_dir, const v1::PreparedJob& job, DataUse& use);

// Checks that the folder's weights, if it has any, are sound and those that its configuration calls
// for, and decides what becomes of its head: sets the job's head_rows, and adds notes. Throws
// kBadInput, as it does if a job that does not train would need new weights.
void inspect_pretrained(const fs::path& model_dir, v1::PreparedJob& job);

// That decision, for a model whose own head of the right kind has `stored_outputs`, 0 if it has
// none.
void choose_head(int64_t stored_outputs, v1::PreparedJob& job);
void choose_masked_head(bool stored, v1::PreparedJob& job);

}  // namespace berth
