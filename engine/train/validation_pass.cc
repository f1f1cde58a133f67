#include "engine/train/validation_pass.h"

#include <chrono>

#include "engine/train/votes.h"

namespace berth {
namespace {

// An evaluation gives way to a stop only once it has run this long, so that a short one is
// finished.
constexpr std::chrono::seconds kEvaluationGrace{1};

}  // namespace

bool infer_validation_rows(PlannedTrainer& planned, const TokenFile& rows,
                           const std::stop_token& stop, Checkpointer& checkpoints,
                           const PlannedTrainer::OutputSink& sink) {
  Communicator& ranks = planned.trainer().groups().all;
  const auto grace_end = std::chrono::steady_clock::now() + kEvaluationGrace;
  for (int64_t index = 0; index < planned.rounds_in(rows); ++index) {
    if (index > 0) {
      const bool gives_way = std::chrono::steady_clock::now() > grace_end;
      const Votes mine = Votes()
                             .set(kVoteToStop, gives_way && stop.stop_requested())
                             .set(kVoteToCollect, checkpoints.has_written());
      const Votes agreed = carried_votes(ranks, mine);
      if (agreed[kVoteToStop]) return false;
      if (agreed[kVoteToCollect]) checkpoints.collect();
    }
    planned.infer(rows, index, sink);
  }
  return true;
}

}  // namespace berth
