#ifndef BERTH_WORKER_RANK_PROCESS_H_
#define BERTH_WORKER_RANK_PROCESS_H_

namespace berth {

inline constexpr const char* kRankSubcommand = "__rank";

// All that `berth __rank` does: takes a RankOrder from the worker that started it, and trains. It
// speaks only to that worker, never to the coordinator.
void serve_rank();

}  // namespace berth

#endif  // BERTH_WORKER_RANK_PROCESS_H_
