// What the coordinator does of its own accord: keeping time, and rounds of scheduling.

#include "coordinator/coordinator.h"
#include "coordinator/watchdog.h"

namespace berth {
namespace {

// With more queued jobs and workers than this, a round for each change would be too many, and they
// are left to the clock's ticks.
constexpr size_t kSmallCluster = 128;
// When many jobs have a new reason to wait, they are told a few at a time.
constexpr size_t kReasonsPerRound = 500;
// Likewise when many are refused, since each waits for the disk with the lock held.
constexpr size_t kRefusalsPerRound = 100;

}  // namespace

QueuedJob Coordinator::as_queued(const LiveJob& job) const {
  const v1::JobRecord& record = job.record;
  const v1::Job& shown = record.job();
  const v1::Setbacks& setbacks = record.setbacks();
  const bool resumes = !record.checkpoints().empty() || !record.checkpoint_worker().empty();
  const Millis waited = now_ - job.entered;
  QueuedJob queued{
      .job = &record.prepared(),
      .owner = shown.owner(),
      .shape = job.shape,
      .precision = record.precision(),
      .previous_plan = resumes ? &shown.plan() : nullptr,
      .checkpoint_worker = record.checkpoint_worker(),
      .faulty_workers = {setbacks.faulty_workers().begin(), setbacks.faulty_workers().end()},
      .waits_for_others = setbacks.losses() > 1 || setbacks.machine_at_fault(),
      .has_fitted = record.has_fitted(),
      .overdue = waited >= options_.backfill_window,
      .lingers = shown.attempt() > 0 && roster_.lingers(shown)};
  if (waited < time_off_small_disks(setbacks, options_.lease)) {
    queued.small_disks = {setbacks.small_disks().begin(), setbacks.small_disks().end()};
  }
  if (waited < backoff(setbacks, options_.lease)) {
    queued.held_because = fmt::format(
        "it has lost {} attempts in a row, and will be tried again shortly", setbacks.losses());
  }
  return queued;
}

void Coordinator::pass_time(std::chrono::milliseconds elapsed) {
  std::vector<File> unlinked;  // Closed once the lock is let go.
  Lock lock(mutex_);
  // A worker's heartbeat may be held up by the round, so that time does not count.
  round_ended_.wait(lock, [&] { return !in_round_; });
  now_ += elapsed;
  fair_share_.pass_time(elapsed);
  const auto try_to = [&](const char* what, const auto& act) {
    try {
      act();
    } catch (const std::exception& error) {
      log_trouble(what, error);
    }
  };
  try_to("requeue a lost worker's jobs", [&] {
    for (const std::string& id : roster_.silent_workers()) lose_worker(id, "stopped answering");
  });
  schedule_is_stale_ |= roster_.expire();
  try_to("end an attempt that is overdue", [&] { end_overdue_attempts(); });
  try_to("clean up artifacts", [&] { unlinked = janitor_.sweep(); });
  try_to("forget old uploads", [&] { janitor_.forget_uploads(); });
  try_to("keep room for the store", [&] { store_.refill_reserve(); });
  note_waits_that_ran_out(elapsed);
  run_round(lock);
}

// A full disk would otherwise be told of at every tick.
void Coordinator::log_trouble(const std::string& what, const std::exception& error) {
  Millis& quiet_until = troubles_[what];
  if (now_ < quiet_until) return;
  quiet_until = now_ + std::chrono::minutes(1);
  options_.log({fmt::format("cannot {}: {}", what, error.what()), LogLevel::kError});
}

void Coordinator::end_overdue_attempts() {
  std::vector<LiveJobPtr> late;
  for (const auto& [number, job] : jobs_.running()) {
    const Millis silence = now_ - job->progressed;
    if (is_halting(job->record)
            ? now_ - job->asked_to_halt >= options_.halt_timeout
            : silence >= options_.stall_timeout &&
                  silence >= silence_allowed(job->record, options_.stall_timeout)) {
      late.push_back(job);
    }
  }
  for (const LiveJobPtr& job : late) {
    schedule_is_stale_ = true;
    v1::JobRecord record = job->record;
    if (is_halting(record)) {
      jobs_.halted(std::move(record), "did not halt in time, has been ended");
    } else {
      record.set_stalls(record.stalls() + 1);
      // Across workers, the network between them is the likelier cause.
      const std::set<std::string> workers = workers_of(record);
      lose_attempt(record,
                   {.failure = stall_of(job->record, now_ - job->progressed),
                    .cause = workers.size() == 1 ? Loss::Cause::kDeath : Loss::Cause::kMachine,
                    .workers = workers});
    }
  }
}

// Becoming overdue only takes devices from others, which the next round sees in any case. But a job
// that has had setbacks may be able to start at any of three moments.
void Coordinator::note_waits_that_ran_out(Millis elapsed) {
  for (const auto& [place, job] : jobs_.queued()) {
    if (schedule_is_stale_) return;
    if (!job->record.has_setbacks()) continue;
    const v1::Setbacks& setbacks = job->record.setbacks();
    for (const Millis span :
         {backoff(setbacks, options_.lease), time_off_small_disks(setbacks, options_.lease),
          options_.backfill_window}) {
      const Millis end = job->entered + span;
      schedule_is_stale_ |= now_ - elapsed < end && end <= now_;
    }
  }
}

void Coordinator::follow(const v1::JobRecord& before, const JobChange& change) {
  const v1::JobRecord& after = change.record;
  jobs_news_.notify(after.job().id());
  for (const std::string& sha256 : change.files_dropped) janitor_.release(sha256);
  if (!change.files_added.empty() || !change.files_dropped.empty()) files_.recount(before, after);
  for (const v1::JobEvent& event : change.events) {
    if (event.has_state_change() && event.state_change().state() != before.job().state()) {
      options_.observer->job_moved(before.job().state(), event.state_change());
    }
  }
  if (is_running(before) == is_running(after) && is_halting(before) == is_halting(after)) return;
  if (!is_running(before)) roster_.occupy(after);
  if (!is_running(after)) {
    roster_.vacate(before);
    janitor_.attempt_ended({before.job().id(), before.job().attempt()});
  }
  for (const std::string& id : workers_of(is_running(after) ? after : before)) {
    workers_news_.notify(id);
  }
}

void Coordinator::reschedule(Lock& lock) {
  schedule_is_stale_ = true;
  if (jobs_.queued().size() + roster_.size() <= kSmallCluster) run_round(lock);
}

// What set this off is already in the store and must be acknowledged, so a failure here is not
// thrown. The next tick tries again.
void Coordinator::run_round(Lock& lock) {
  round_ended_.wait(lock, [&] { return !in_round_; });
  if (!schedule_is_stale_) return;
  schedule_is_stale_ = false;
  in_round_ = true;
  try {
    const Cluster cluster = roster_.cluster();
    const int64_t generation = roster_.generation();
    std::vector<LiveJobPtr> running;
    for (const auto& [number, job] : jobs_.running()) running.push_back(job);
    const std::vector<LiveJobPtr> queued = fair_share_.queue();
    std::vector<QueuedJob> queue;
    queue.reserve(queued.size());
    std::map<std::string_view, bool> over_share;  // By user.
    for (const LiveJobPtr& job : queued) {
      queue.push_back(as_queued(*job));
      // No result is turned away, so it is jobs that have not begun that keep a user to the share.
      const v1::Job& shown = job->record.job();
      const auto [owner, is_new] = over_share.try_emplace(shown.owner());
      if (is_new) owner->second = files_.exceeds_share(shown.owner());
      if (owner->second && shown.attempt() == 0) {
        queue.back().held_because =
            "its owner's jobs fill their share of the server's disk; delete some that have ended";
      }
    }
    lock.unlock();
    const Decisions decisions = schedule(cluster, queue, plans_.planner());
    plans_.trim();
    lock.lock();
    publish_positions(queued, decisions);
    apply(queued, running, generation, decisions);
  } catch (const std::exception& error) {
    if (!lock) lock.lock();
    schedule_is_stale_ = true;
    log_trouble("schedule", error);
  }
  in_round_ = false;
  round_ended_.notify_all();
}

void Coordinator::publish_positions(const std::vector<LiveJobPtr>& queued,
                                    const Decisions& decisions) {
  std::unordered_map<int64_t, int> positions(queued.size());
  std::map<std::string_view, int> lengths;  // By pool.
  for (size_t i = 0; i < queued.size(); ++i) {
    if (!std::holds_alternative<Wait>(decisions.queue[i])) continue;
    const v1::JobRecord& record = queued[i]->record;
    positions.emplace(record.number(), ++lengths[record.job().spec().pool()]);
  }
  const std::lock_guard lock(positions_mutex_);
  positions_.swap(positions);
}

// Jobs and workers may have come and gone since the decisions were made. Whatever made one of them
// void has also asked for another round. Only rounds fill devices, so those that were free still
// are.
void Coordinator::apply(const std::vector<LiveJobPtr>& queued,
                        const std::vector<LiveJobPtr>& running, int64_t generation,
                        const Decisions& decisions) {
  const auto is_unchanged = [&](const LiveJobPtr& job) {
    return jobs_.find_live(job->record.job().id()) == job;
  };
  std::vector<std::pair<LiveJobPtr, Wait>> waits;
  size_t refusals = 0;
  for (size_t i = 0; i < queued.size(); ++i) {
    const v1::JobRecord& record = queued[i]->record;
    if (const auto* wait = std::get_if<Wait>(&decisions.queue[i])) {
      const bool is_news =
          wait->reason != record.job().wait_reason() || (wait->fits && !record.has_fitted());
      if (!is_news) continue;
      if (waits.size() == kReasonsPerRound) {
        schedule_is_stale_ = true;
      } else if (is_unchanged(queued[i])) {
        waits.emplace_back(queued[i], *wait);
      }
    } else if (const auto* start = std::get_if<Start>(&decisions.queue[i])) {
      std::vector<std::string> names;
      Start placement = *start;
      for (v1::Slot& slot : placement.slots) {
        if (!roster_.takes_jobs(slot.worker_id())) break;
        names.push_back(roster_.name_of(slot.worker_id()));
        slot.set_credential(roster_.credential_of(slot.worker_id()));
      }
      if (names.size() == placement.slots.size() && is_unchanged(queued[i])) {
        jobs_.start(record, placement, names);
        options_.observer->job_started_after(now_ - queued[i]->entered);
      }
    } else if (refusals == kRefusalsPerRound) {
      schedule_is_stale_ = true;
    } else if (is_unchanged(queued[i]) && roster_.generation() == generation) {
      ++refusals;
      jobs_.refuse(record, std::get<Refuse>(decisions.queue[i]).refusal);
    }
  }
  for (const Halt& halt : decisions.halts) {
    const v1::Job& then = running[halt.running]->record.job();
    const LiveJobPtr job = jobs_.find_live(then.id());
    if (job && is_running(job->record)) jobs_.ask_to_halt(job->record, halt.reason);
  }
  jobs_.wait(waits);
}

}  // namespace berth
