#pragma once

#include <stop_token>

#include "engine/data/token_file.h"
#include "engine/train/checkpoint/checkpointer.h"
#include "engine/train/planned_trainer.h"

namespace berth {

// Takes a training job's validation rows through the model, on every rank. Returns false if it gave
// way to `stop`. It may take long, and a checkpoint is uploaded only once it has been collected, so
// it collects any that is written meanwhile.
bool infer_validation_rows(PlannedTrainer& planned, const TokenFile& rows,
                           const std::stop_token& stop, Checkpointer& checkpoints,
                           const PlannedTrainer::OutputSink& sink);

}  // namespace berth
