#include "engine/train/result_room.h"

#include <algorithm>

#include "common/units.h"
#include "engine/hf/folder.h"
#include "engine/train/checkpoint/first_rank_work.h"
#include "engine/train/checkpoint/state_file.h"

namespace berth {
namespace {

// What stays set aside while the model is written, besides the logs' room.
constexpr int64_t kRoomForReport = 512 * kKiB;
// A job that means to end early may have any number of steps, and the room may be memory.
constexpr int64_t kMostRoomForLogs = 64 * kMiB;

}  // namespace

void ResultRoom::reserve(const RunLog* log) {
  log_ = log;
  FirstRankWork on_disk(ranks_);
  on_disk([&] {
    size_ = result_size(task_.job, task_.plan, task_.model_dir);
    const auto allocate = [&](const char* name, int64_t bytes) {
      // A resumed run may have its best weights there already.
      if (bytes == 0 || fs::exists(task_.output_dir / name)) return;
      File::create(task_.output_dir / name).allocate(bytes);
    };
    const bool is_shared = task_.job.job().load_best_model_at_end() && size_.best == 0;
    allocate(is_shared ? kBestWeightsFile : kWeightsFile, size_.weights);
    allocate(kBestWeightsFile, size_.best);
    for_the_rest_.emplace(task_.output_dir, size_.description + bytes_for_logs());
    reserve_for_evaluation();
  });
  on_disk.raise_on_every_rank();
}

void ResultRoom::reserve_for_evaluation() {
  if (!for_the_rest_ || size_.evaluation <= 0) return;
  try {
    for_evaluation_.emplace(task_.output_dir, size_.evaluation);
  } catch (const DiskFull&) {
    return;
  }
}

void ResultRoom::release_for_model() {
  for_evaluation_.reset();
  keep_for_logs_and(kRoomForReport + size_.classes);
}

void ResultRoom::give_up() {
  for_the_rest_.reset();
  for_evaluation_.reset();
  if (task_.rank == 0) fs::remove(task_.output_dir / kWeightsFile);
}

std::optional<DiskFull> ResultRoom::write_making_room(Checkpointer& checkpoints,
                                                      const std::function<void()>& write) {
  for (;;) {
    try {
      write();
      return std::nullopt;
    } catch (const DiskFull& full) {
      for_the_rest_.reset();
      if (!checkpoints.make_room_in(task_.output_dir)) return full;
    }
  }
}

void ResultRoom::write_or_end_run(Checkpointer& checkpoints, int64_t step,
                                  const std::function<void()>& write) {
  if (const auto full = write_making_room(checkpoints, write)) {
    give_up();
    checkpoints.save_and_raise(step, *full);
  }
}

int64_t ResultRoom::bytes_for_logs() const {
  return std::clamp<int64_t>(size_.logs - log_->written_bytes(), 0, kMostRoomForLogs);
}

void ResultRoom::keep_for_logs_and(int64_t other_bytes) {
  if (for_the_rest_) for_the_rest_->shrink_to(other_bytes + bytes_for_logs());
}

}  // namespace berth
