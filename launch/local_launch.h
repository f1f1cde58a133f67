#pragma once

// Running a job on this machine alone, with no coordinator.

#include "launch/rank_group.h"
#include "launch/train_run.h"

namespace berth {

// Trains the job, or carries it on, and returns the folder that has its result. Ranks that are lost
// or short of memory are started again, a few times. Besides the job's failure it throws Refused,
// StoppedWithCheckpoint, and Stopped if it was interrupted with no checkpoint to show.
fs::path train_locally(const TrainRequest& request, LaunchView& view);

// Evaluates, predicts or mines, as `job` says, which was prepared into `folder`. It is tried once,
// and a signal ends it with Stopped.
void infer_locally(const v1::PreparedJob& job, const v1::Plan& plan, const fs::path& model_dir,
                   const fs::path& folder, RankGroupOptions listeners);

}  // namespace berth
