#pragma once

namespace berth {

inline constexpr const char* kRankSubcommand = "__rank";

// All that `berth __rank` does: takes a RankOrder from the process that started it, and trains,
// evaluates, predicts or mines. It speaks only to that process, never to the coordinator.
void serve_rank();

}  // namespace berth
