#pragma once

#include <cstdint>

#include "engine/train/checkpoint/checkpointer.h"
#include "engine/train/planned_trainer.h"
#include "engine/train/result_room.h"
#include "engine/train/run_log.h"

namespace berth {

// A run whose trainer has the weights that are its result.
struct SettledRun {
  const RankTask& task;
  int64_t step;  // The last that has been trained.
  PlannedTrainer& planned;
  const TokenFile& validation_rows;
  Checkpointer& checkpoints;
  ResultRoom& room;
  RunLog* log;  // Null on all ranks but the first.
};

// Reports the result's scores. Before that it takes the validation rows through the model once
// more, if the job saves their predictions or the log lacks details. Every rank calls this.
void review_result(const SettledRun& run, const ProgressSink& progress);

}  // namespace berth
