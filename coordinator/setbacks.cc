#include "coordinator/setbacks.h"

#include <algorithm>

#include "common/retries.h"
#include "coordinator/job_record.h"

namespace berth {
namespace {

constexpr int kRememberedWorkers = 64;

void remember_worker(google::protobuf::RepeatedPtrField<std::string>& ids, const std::string& id) {
  if (std::ranges::count(ids, id) > 0) return;
  if (ids.size() == kRememberedWorkers) ids.erase(ids.begin());
  *ids.Add() = id;
}

// A worker's first act is to say that it starts.
bool was_taken_up(const v1::JobRecord& record) {
  return !record.last_log_batches().empty() || record.last_batch() > 0;
}

}  // namespace

std::optional<v1::Failure> count_loss(v1::JobRecord& record, const Loss& loss) {
  // It was being taken from the job anyway.
  if (is_halting(record)) return std::nullopt;
  v1::Setbacks& setbacks = *record.mutable_setbacks();
  const bool is_reported = loss.failure.kind() != v1::FAILURE_KIND_PEER_LOST;
  if (loss.cause != Loss::Cause::kMachine || is_reported || was_taken_up(record)) {
    setbacks.set_losses(setbacks.losses() + 1);
  }
  const int64_t step = record.job().last_step().step();
  const bool was_cut_off = loss.cause == Loss::Cause::kMachine && !is_reported;
  if (was_cut_off && setbacks.losses() == 1 && step > 0 && step == record.job().plan().steps()) {
    // Rank 0's worker may well hold the finished model, so the job goes back there if it can.
    record.set_checkpoint_worker(record.slots(0).worker_id());
    return std::nullopt;
  }
  for (const std::string& id : loss.workers)
    remember_worker(*setbacks.mutable_faulty_workers(), id);
  if (is_reported) setbacks.set_machine_at_fault(true);

  // A machine's faults do not come back at one step of the training.
  const bool recurs =
      loss.cause == Loss::Cause::kCrash && step > 0 && step == setbacks.crash_step();
  if (loss.cause == Loss::Cause::kCrash) setbacks.set_crash_step(step);
  if (loss.cause == Loss::Cause::kMachine || !(loss.workers_were_proven || recurs)) {
    return std::nullopt;
  }
  if (!setbacks.has_first_own()) *setbacks.mutable_first_own() = loss.failure;
  if (loss.cause == Loss::Cause::kCrash) {
    setbacks.set_own_crashes(setbacks.own_crashes() + 1);
  } else {
    setbacks.set_own_deaths(setbacks.own_deaths() + 1);
    for (const v1::Slot& slot : record.slots()) {
      if (loss.workers.contains(slot.worker_id()))
        remember_worker(*setbacks.mutable_died_on(), slot.credential());
    }
  }
  // One machine may kill only its largest jobs, as when other programs take its memory.
  const bool dies_anywhere = setbacks.own_deaths() >= kMaxOwnDeaths && setbacks.died_on_size() > 1;
  if (setbacks.own_crashes() < kMaxOwnCrashes && !dies_anywhere) return std::nullopt;
  return too_many_losses(setbacks.first_own(), loss.failure, setbacks.losses());
}

void count_small_disk(v1::Setbacks& setbacks, const std::string& worker_id) {
  remember_worker(*setbacks.mutable_small_disks(), worker_id);
  setbacks.set_disk_shortages(setbacks.disk_shortages() + 1);
}

Millis backoff(const v1::Setbacks& setbacks, Millis lease) {
  if (setbacks.losses() < 2) return Millis(0);
  return lease * (1 << std::min(setbacks.losses() - 2, 7)) / 16;
}

Millis time_off_small_disks(const v1::Setbacks& setbacks, Millis lease) {
  return lease * (1 << std::min(setbacks.disk_shortages(), 6));
}

}  // namespace berth
