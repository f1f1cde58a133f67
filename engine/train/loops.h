#pragma once

// The two things that run_rank may do, once it has its device and its ranks.

#include "engine/train/rank.h"

namespace berth {

RunEnd run_training(const RankTask& task, Backend& backend, Communicator& ranks,
                    const ProgressSink& progress);

// Takes the validation rows through the model once, to evaluate, to predict or to mine.
void run_inference(const RankTask& task, Backend& backend, Communicator& ranks,
                   const ProgressSink& progress);

}  // namespace berth
