#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "common/disk.h"
#include "engine/train/checkpoint/checkpointer.h"
#include "engine/train/rank.h"
#include "engine/train/result_size.h"
#include "engine/train/run_log.h"

namespace berth {

// Room in the first rank's output folder, so that a disk which fills during training still takes
// the model. The weights are written over their room, which another writer therefore never gets a
// chance at. Every rank has one, and only the first's holds any.
class ResultRoom {
 public:
  // The arguments must outlive it.
  ResultRoom(const RankTask& task, Communicator& ranks) : task_(task), ranks_(ranks) {}

  // Every rank calls this first. `log` outlives the room, and is null on all ranks but the first.
  void reserve(const RunLog* log);

  // Some is lent to each evaluation. If another writer takes it meanwhile, the next may yet find
  // room.
  void release_for_evaluation() { for_evaluation_.reset(); }
  void reserve_for_evaluation();

  // Lets go of as much as the logs have grown by.
  void follow_logs() { keep_for_logs_and(size_.description); }
  // After the last step: keeps only what the logs and the report will need.
  void release_for_model();
  void release_for_report() { for_the_rest_.reset(); }
  // All of it, for a checkpoint that is the run's last hope and so matters more.
  void give_up();

  // Every rank calls these. `write` is for the output folder, and must fail on all ranks or on
  // none. Returns its failure once there is no more room to make.
  std::optional<DiskFull> write_making_room(Checkpointer& checkpoints,
                                            const std::function<void()>& write);
  // The same, but that failure ends the run, with a checkpoint of `step` if one can be saved.
  void write_or_end_run(Checkpointer& checkpoints, int64_t step,
                        const std::function<void()>& write);

 private:
  int64_t bytes_for_logs() const;
  void keep_for_logs_and(int64_t other_bytes);

  const RankTask& task_;
  Communicator& ranks_;
  const RunLog* log_ = nullptr;
  ResultSize size_;
  std::optional<ReservedRoom> for_the_rest_;  // What is still to be written, but for the weights.
  std::optional<ReservedRoom> for_evaluation_;
};

}  // namespace berth
