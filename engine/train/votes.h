#pragma once

#include <cstddef>

#include "engine/comm/communicator.h"
#include "engine/step/trainer.h"

namespace berth {

// What the ranks settle after each step, since each has its own clock and its own stop token, and
// only the first knows how a save in flight is getting on. These are places in Votes.
inline constexpr size_t kVoteToStop = 0;
inline constexpr size_t kVoteToSave = 1;
inline constexpr size_t kVoteToCollect = 2;

// Those that any rank gives. This is outside a step, and so at the cost of a wait.
inline Votes carried_votes(Communicator& ranks, const Votes& mine) {
  Votes all;
  for (const Votes& votes : ranks.gather(mine)) all |= votes;
  return all;
}

}  // namespace berth
