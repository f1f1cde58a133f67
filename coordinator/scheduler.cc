#include "coordinator/scheduler.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/error.h"
#include "coordinator/fitter.h"

namespace berth {
namespace {

constexpr const char* kBehind = "earlier jobs are waiting for devices";

bool any_device(size_t /*device*/) { return true; }

std::string name_worker(const ClusterDevice& entry) {
  return fmt::format("worker {} ({})", entry.worker().id(), entry.worker().name());
}

bool is_among(const ClusterDevice& entry, const std::vector<std::string>& worker_ids) {
  return std::ranges::any_of(worker_ids,
                             [&](const std::string& id) { return entry.belongs_to(id); });
}

// A worker on trial gets a job that it would run at most this much slower than others would.
constexpr double kSlowestTrial = 1.25;

// A job waits for larger cards rather than offload its optimizer and be this much slower.
constexpr double kSlowestOffload = 3;

// One pass over the queue. Each decision is charged to the devices before the next is made.
class Round {
 public:
  Round(const Cluster& cluster, std::span<const QueuedJob> queue, const Planner& planner)
      : cluster_(cluster), fitter_(cluster, planner), reserved_(cluster.devices.size()) {
    for (const RunningJob& job : cluster.running) halting_.push_back(job.halting);
    for (const ClusterDevice& entry : cluster.devices) {
      states_.push_back(entry.state);
      if (entry.draining && entry.holder >= 0) {
        halt(entry.holder, name_worker(entry) + " is draining");
      }
    }
    for (size_t i = 0; i < states_.size(); ++i) {
      has_trials_ |= is_on_trial(i);
      if (states_[i] == DeviceState::kBusy) close_trial(i);
    }
    for (const QueuedJob& job : queue) {
      if (has_trials_ && job.faulty_workers.empty() && job.held_because.empty()) {
        pools_with_unharmed_jobs_.insert(job.job->job().pool());
      }
    }
  }

  Decision decide(QueuedJob job) {
    if (job.lingers) return Wait{"the processes of its last attempt are still ending"};
    if (!job.held_because.empty()) return Wait{job.held_because};
    Line& line = line_for(job.job->job().pool());
    if (!line.closed_because.empty()) return Wait{line.closed_because};
    if (line.waiting >= kBackfillDepth) return Wait{kBehind};

    // A job fares no better than an earlier one of its shape, unless its past sets it apart.
    const bool plain = !job.shape.empty() && job.previous_plan == nullptr &&
                       job.faulty_workers.empty() && job.small_disks.empty();
    const Likeness like(job.shape, has_trials_ ? job.owner : "");
    if (plain && blocked_shapes_.contains(like)) return Wait{kBehind, /*fits=*/true};
    if (plain && misfits_.contains(like)) return turn_down(job, misfits_.at(like));
    settle_precision(job);

    // A job that may itself be at fault makes a poor trial, so it leaves those to others.
    const bool shuns_trials = !job.faulty_workers.empty() && !job.overdue &&
                              pools_with_unharmed_jobs_.contains(job.job->job().pool());
    Fitter::Filter usable = [&](size_t i) {
      const ClusterDevice& entry = cluster_.devices[i];
      return entry.in_service() && entry.barred_user != job.owner &&
             !is_among(entry, job.small_disks) && !(shuns_trials && is_on_trial(i));
    };
    if (!job.faulty_workers.empty()) {
      for (const bool shuns_faulty : {true, false}) {
        const auto better = [&, usable, shuns_faulty](size_t i) {
          return usable(i) && !is_on_trial(i) &&
                 !(shuns_faulty && is_among(cluster_.devices[i], job.faulty_workers));
        };
        if (Fit now = fit_free(job, better); now.fits()) return start(std::move(now));
        if (job.waits_for_others && !job.overdue && fitter_.fit(job, better).fits()) {
          usable = better;
          break;
        }
      }
    }
    if (Fit now = fit_free(job, usable); now.fits()) {
      job.shuns_offload = is_better_off_waiting(job, usable, now.plan);
      if (!job.shuns_offload) {
        return start(has_trials_ ? as_trial(job, usable, std::move(now)) : std::move(now));
      }
    }

    const Fit ever = fitter_.fit(job, usable);
    if (!ever.fits()) {
      const Misfit misfit = diagnose(job, ever);
      if (plain) misfits_[like] = misfit;
      return turn_down(job, misfit);
    }
    ++line.waiting;
    if (make_room(job, usable)) {
      return Wait{"other jobs are leaving the devices that it needs", /*fits=*/true};
    }
    if (plain) blocked_shapes_.insert(like);
    const auto free = [&](size_t i) { return states_[i] == DeviceState::kFree && usable(i); };
    const bool kept_out = fitter_.fit(job, free).fits();
    if (job.overdue) reserve_all_like(job, ever, usable);
    if (kept_out) return Wait{kBehind, /*fits=*/true};
    if (job.shuns_offload) {
      return Wait{
          "the cards that it needs are busy with other jobs; with `offload_optimizer: true` it "
          "would start on smaller ones, and be several times slower",
          /*fits=*/true};
    }
    const bool lacks_host =
        ever.plan.offload_optimizer() && fitter_.fit(job, free, Fitter::Limits::kFull).fits();
    return Wait{lacks_host ? "other jobs have the host memory that its offloaded optimizer needs"
                           : "the devices that it needs are busy with other jobs",
                /*fits=*/true};
  }

  std::vector<Halt> take_halts() { return std::move(halts_); }

 private:
  // A job's shape and, while a worker may be barred to some, its owner.
  using Likeness = std::pair<std::string_view, std::string_view>;

  // The jobs that ask for one pool.
  struct Line {
    std::string closed_because;
    int waiting = 0;
  };

  // A job that the devices in service could not run even if they were all free.
  struct Misfit {
    v1::Plan refusal;
    std::string passing_cause;  // Set if the registered devices could, but for this.
  };

  Line& line_for(const std::string& pool) {
    const auto [place, is_new] = lines_.try_emplace(pool);
    Line& line = place->second;
    if (!is_new) return line;
    const auto takes_jobs = [&](const ClusterDevice& entry) {
      return entry.serves(pool) && entry.in_service();
    };
    if (!has_devices_for(cluster_, pool)) {
      line.closed_because = fmt::format("no worker{} is registered", of_pool(pool));
    } else if (std::ranges::none_of(cluster_.devices, takes_jobs)) {
      line.closed_because =
          fmt::format("every worker{} is {}", of_pool(pool), why_out_of_service(pool));
    }
    return line;
  }

  std::string why_out_of_service(const std::string& pool) const {
    const bool some_are_set_aside = std::ranges::any_of(cluster_.devices, [&](const auto& entry) {
      return entry.serves(pool) && entry.standing != Standing::kSound;
    });
    return some_are_set_aside ? "set aside, draining or not ready" : "draining or not ready";
  }

  // For a job that was admitted before its workers were there. Precision shapes the result, so it
  // follows the registered devices, and never those that happen to be free.
  void settle_precision(QueuedJob& job) const {
    const bool is_open = job.job->job().precision() == "auto" && job.precision.empty() &&
                         job.previous_plan == nullptr;
    if (!is_open) return;
    const Fit whole = fitter_.fit(job, any_device, Fitter::Limits::kFull);
    if (whole.fits()) job.precision = whole.plan.precision();
  }

  Fit fit_free(const QueuedJob& job, const Fitter::Filter& usable) const {
    return fitter_.fit(job, [&](size_t i) {
      return states_[i] == DeviceState::kFree && !reserved_[i] && usable(i);
    });
  }

  // Whether it fits the free devices only by offloading, unasked, and busy ones are far faster.
  bool is_better_off_waiting(QueuedJob job, const Fitter::Filter& usable,
                             const v1::Plan& now) const {
    if (!now.offload_optimizer() || job.job->job().has_offload_optimizer()) return false;
    job.shuns_offload = true;
    if (fit_free(job, usable).fits()) return false;
    const Fit later = fitter_.fit(job, usable);
    return later.fits() &&
           kSlowestOffload * later.plan.predicted_step_seconds() < now.predicted_step_seconds();
  }

  bool is_on_trial(size_t device) const {
    return cluster_.devices[device].standing == Standing::kOnTrial;
  }

  // A worker that is never chosen could never prove itself.
  Fit as_trial(const QueuedJob& job, const Fitter::Filter& usable, Fit usual) const {
    Fit trial = fit_free(job, [&](size_t i) { return is_on_trial(i) && usable(i); });
    const bool will_do = trial.fits() && trial.plan.predicted_step_seconds() <=
                                             kSlowestTrial * usual.plan.predicted_step_seconds();
    return will_do ? std::move(trial) : std::move(usual);
  }

  // The device has a job, so if its worker is on trial, that gets no other.
  void close_trial(size_t device) {
    if (!is_on_trial(device)) return;
    for (size_t i = 0; i < reserved_.size(); ++i) {
      if (cluster_.devices[i].belongs_to(cluster_.devices[device].worker().id()))
        reserved_[i] = true;
    }
  }

  Start start(Fit fit) {
    fitter_.hold_host_memory(fit);
    Start decision{.plan = std::move(fit.plan)};
    for (const size_t i : fit.devices) {
      states_[i] = DeviceState::kBusy;
      close_trial(i);
      v1::Slot& slot = decision.slots.emplace_back();
      slot.set_worker_id(cluster_.devices[i].worker().id());
      slot.set_device(cluster_.devices[i].index);
    }
    return decision;
  }

  Misfit diagnose(const QueuedJob& job, const Fit& refused) const {
    Fit whole = fitter_.fit(job, any_device, Fitter::Limits::kFull);
    if (!whole.fits()) return {.refusal = std::move(whole.plan)};
    if (fitter_.fit(job, any_device).fits()) {
      const auto has_room = [&](size_t i) {
        return !is_among(cluster_.devices[i], job.small_disks);
      };
      if (!job.small_disks.empty() && !fitter_.fit(job, has_room).fits()) {
        const auto small = std::ranges::find_if(cluster_.devices, [&](const ClusterDevice& entry) {
          return is_among(entry, job.small_disks);
        });
        return {.passing_cause =
                    fmt::format("the disk of {} has too little room for it", name_worker(*small))};
      }
      return {.passing_cause =
                  "workers that it needs are " + why_out_of_service(job.job->job().pool())};
    }
    const auto disk_is_full = [&](const ClusterDevice& entry) {
      return entry.disk_is_full && entry.serves(job.job->job().pool());
    };
    if (const auto full = std::ranges::find_if(cluster_.devices, disk_is_full);
        full != cluster_.devices.end()) {
      return {.passing_cause = fmt::format("the disk of {} is full", name_worker(*full))};
    }
    return {.passing_cause = "other programs hold memory that it needs: " + refused.plan.refusal()};
  }

  Decision turn_down(const QueuedJob& job, const Misfit& misfit) const {
    if (!misfit.passing_cause.empty()) return Wait{misfit.passing_cause, /*fits=*/true};
    if (job.has_fitted) {
      return Wait{"the workers that remain cannot run it: " + misfit.refusal.refusal()};
    }
    if (cluster_.settled) return Refuse{misfit.refusal};
    return Wait{"it does not fit the workers that have registered so far"};
  }

  // Reserves devices that will soon be free, halting jobs if that is what it takes.
  bool make_room(const QueuedJob& job, const Fitter::Filter& usable) {
    const auto fit_without = [&](std::span<const int> victims) {
      std::vector<bool> gone = halting_;
      for (const int victim : victims) gone[victim] = true;
      return fitter_.fit(job, [&](size_t i) {
        const int holder = cluster_.devices[i].holder;
        const bool soon_free = holder >= 0 ? gone[holder] : states_[i] != DeviceState::kBusy;
        return soon_free && !reserved_[i] && usable(i);
      });
    };
    std::vector<int> victims = lesser_jobs(job);
    Fit room = fit_without(victims);
    if (!room.fits()) return false;

    // More devices never spoil a fit, so bisection finds the shortest list that will do.
    size_t too_few_below = 0;
    while (too_few_below < victims.size()) {
      const size_t count = (too_few_below + victims.size()) / 2;
      if (Fit fewer = fit_without(std::span(victims).first(count)); fewer.fits()) {
        victims.resize(count);
        room = std::move(fewer);
      } else {
        too_few_below = count + 1;
      }
    }
    // One that is on other devices may still have host memory that the job needs.
    std::erase_if(victims, [&](int victim) {
      return !room.plan.offload_optimizer() && std::ranges::none_of(room.devices, [&](size_t i) {
        return cluster_.devices[i].holder == victim;
      });
    });
    // The planner spreads over all that it is offered, and may manage with less.
    for (size_t spared = victims.size(); spared-- > 0;) {
      std::vector<int> others = victims;
      others.erase(others.begin() + spared);
      if (Fit fewer = fit_without(others); fewer.fits()) {
        victims = std::move(others);
        room = std::move(fewer);
      }
    }

    for (const int victim : victims) {
      halt(victim,
           fmt::format("a job of priority {} needs its {}", job.job->job().priority(),
                       room.plan.offload_optimizer() ? "devices or its host's memory" : "devices"));
    }
    for (const size_t i : room.devices) reserved_[i] = true;
    fitter_.hold_host_memory(room);
    return true;
  }

  // The running jobs that this one may halt: the lowest priority first, and then the newest.
  std::vector<int> lesser_jobs(const QueuedJob& job) const {
    std::vector<int> lesser;
    for (int i = std::ssize(cluster_.running) - 1; i >= 0; --i) {
      if (!halting_[i] && cluster_.running[i].priority < job.job->job().priority()) {
        lesser.push_back(i);
      }
    }
    std::stable_sort(lesser.begin(), lesser.end(), [&](int a, int b) {
      return cluster_.running[a].priority < cluster_.running[b].priority;
    });
    return lesser;
  }

  // Nobody knows which devices will come free first, so all that could serve are kept.
  void reserve_all_like(const QueuedJob& job, const Fit& ever, const Fitter::Filter& usable) {
    fitter_.hold_host_memory(ever);
    for (size_t i = 0; i < reserved_.size(); ++i) {
      if (usable(i) && cluster_.devices[i].serves(job.job->job().pool()) &&
          fitter_.could_stand_in(i, ever)) {
        reserved_[i] = true;
      }
    }
  }

  void halt(size_t running, std::string reason) {
    if (halting_[running]) return;
    halting_[running] = true;
    halts_.push_back({running, std::move(reason)});
  }

  const Cluster& cluster_;
  Fitter fitter_;
  std::vector<DeviceState> states_;  // By device, as is the next.
  std::vector<bool> reserved_;       // For an earlier job that waits.
  std::vector<bool> halting_;        // By running job.
  std::vector<Halt> halts_;
  bool has_trials_ = false;
  std::set<std::string_view> pools_with_unharmed_jobs_;  // Only if there are trials.
  std::map<std::string_view, Line> lines_;
  std::set<Likeness> blocked_shapes_;
  std::map<Likeness, Misfit> misfits_;
};

}  // namespace

Decisions schedule(const Cluster& cluster, std::span<const QueuedJob> queue,
                   const Planner& planner) {
  Round round(cluster, queue, planner);
  Decisions decisions;
  decisions.queue.reserve(queue.size());
  for (const QueuedJob& job : queue) decisions.queue.push_back(round.decide(job));
  decisions.halts = round.take_halts();
  return decisions;
}

bool has_devices_for(const Cluster& cluster, const std::string& pool) {
  return std::ranges::any_of(cluster.devices,
                             [&](const ClusterDevice& entry) { return entry.serves(pool); });
}

std::string of_pool(const std::string& pool) {
  return pool.empty() ? "" : fmt::format(" of the pool \"{}\"", pool);
}

v1::Plan plan_on_whole_cluster(const Cluster& cluster, const v1::PreparedJob& job,
                               const Planner& planner) {
  Fit whole = Fitter(cluster, planner).fit({.job = &job}, any_device, Fitter::Limits::kFull);
  if (whole.planner_threw) bad_input("{}", whole.plan.refusal());
  return std::move(whole.plan);
}

}  // namespace berth
