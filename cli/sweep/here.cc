// A sweep on this machine. The devices are divided into equal lanes, each of which takes the next
// run as it comes free.

#include <fmt/format.h>

#include <atomic>
#include <map>
#include <set>
#include <thread>

#include "cli/compare_command.h"
#include "cli/data_view.h"
#include "cli/plan_view.h"
#include "cli/sweep/venues.h"
#include "cli/sweep/view.h"
#include "common/disk.h"
#include "common/failure.h"
#include "common/job_data.h"
#include "common/units.h"
#include "coordinator/plan_cache.h"
#include "engine/devices/measure_links.h"
#include "engine/hf/folder.h"
#include "engine/plan/layout.h"
#include "engine/plan/planner.h"
#include "engine/train/checkpoint/store.h"
#include "engine/train/result_size.h"
#include "launch/interruption.h"
#include "launch/local_launch.h"

namespace berth {
namespace {

using DeviceLane = std::vector<v1::Device>;

// Checks every run before any starts, and tokenises once for those that can share it.
std::vector<v1::PreparedJob> prepare_runs(Sweep& sweep) {
  std::map<std::string, std::shared_ptr<const SharedTokens>> tokens;
  std::vector<v1::PreparedJob> jobs;
  HeldOutCheck held_out;
  for (SweepRun& run : sweep.runs) {
    run.job.tokens = tokens[tokenization_of(run.job.spec)];
    const auto fresh = std::make_shared<SharedTokens>();
    const v1::PreparedJob job = prepare_locally(run.job, fresh->folder.path());
    if (!run.job.tokens) {
      fresh->data = job.data();
      run.job.tokens = tokens[tokenization_of(run.job.spec)] = fresh;
      print_message(describe_inputs(job));
    }
    held_out.add(run, job.data().held_out_sha256());
    jobs.push_back(job);
  }
  return jobs;
}

// Those that have plans of their own.
std::vector<v1::PreparedJob> one_of_each_shape(const std::vector<v1::PreparedJob>& jobs) {
  std::set<std::string> shapes;
  std::vector<v1::PreparedJob> some;
  std::ranges::copy_if(jobs, std::back_inserter(some),
                       [&](const auto& job) { return shapes.insert(shape_of(job)).second; });
  return some;
}

bool fits_lane(const v1::PreparedJob& job, const DeviceLane& lane) {
  try {
    return plan_job(job, lane).fits();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    return false;  // It pins more devices, or a precision that these lack.
  }
}

// Those of that width on which every job fits.
std::vector<DeviceLane> lanes_of_width(const DeviceLane& devices, size_t width, size_t runs,
                                       const std::vector<v1::PreparedJob>& jobs) {
  const auto at_once = static_cast<int64_t>(std::min(devices.size() / width, runs));
  std::vector<DeviceLane> lanes;
  for (size_t first = 0; first + width <= devices.size() && lanes.size() < runs; first += width) {
    DeviceLane lane(devices.begin() + static_cast<ptrdiff_t>(first),
                    devices.begin() + static_cast<ptrdiff_t>(first + width));
    for (v1::Device& device : lane)
      device.set_host_limit_bytes(device.host_limit_bytes() / at_once);
    find_links(lane);
    if (std::ranges::all_of(jobs, [&](const auto& job) { return fits_lane(job, lane); })) {
      lanes.push_back(std::move(lane));
    }
  }
  return lanes;
}

// As many as there can be, since runs side by side exchange nothing. They depend on the sweep and
// the devices alone, so a run that is resumed keeps its plan.
std::vector<DeviceLane> divide_devices(const Arguments& arguments, size_t runs,
                                       const std::vector<v1::PreparedJob>& jobs) {
  DeviceList list = parse_devices(arguments.devices, DeviceUse::kRun);
  for (const DeviceNote& note : list.notes) print_message(note.text);
  DeviceLane& all = list.devices;
  std::vector<DeviceLane> best;
  for (size_t width = std::max<size_t>(1, all.size() / runs);
       std::min(all.size() / width, runs) > best.size(); ++width) {
    std::vector<DeviceLane> lanes = lanes_of_width(all, width, runs, jobs);
    if (lanes.size() > best.size()) best = std::move(lanes);
  }
  if (!best.empty()) return best;
  find_links(all);
  for (const v1::PreparedJob& job : jobs) {
    const v1::Plan plan = plan_job(job, all);
    if (!plan.fits()) show_and_throw_refusal(plan, arguments.json);
  }
  return {all};
}

class RunView final : public LaunchView {
 public:
  RunView(SweepView& view, size_t run) : view_(view), run_(run) {}

  bool has_started() const { return has_started_; }

  void say(const std::string& text) override { view_.say(run_, text); }
  void show_start(const v1::Plan& plan) override {
    has_started_ = true;
    say(fmt::format("starts in {} on {}", plan.precision(), describe_layout(layout_of(plan))));
  }
  void show_progress(const v1::Progress& progress) override {
    if (progress.has_step()) view_.show_step(run_, progress.step());
    if (progress.has_evaluation()) view_.show_evaluation(run_, progress.evaluation());
    if (progress.has_resumed()) say(fmt::format("resumes from step {}", progress.resumed().step()));
    if (progress.has_note()) say(progress.note());
  }
  void show_setback(int /*attempt*/, const v1::Failure& cause) override {
    say(fmt::format("starts again, since {}", cause.message()));
  }

 private:
  SweepView& view_;
  size_t run_;
  std::atomic<bool> has_started_ = false;
};

TrainRequest request_for(const Arguments& arguments, const SweepRun& run, const DeviceLane& lane) {
  return {.job_file = arguments.job_file,
          .job_flags = run.flags,
          .chosen_devices = lane,
          .time_limit = arguments.time_limit,
          .overwrite = arguments.overwrite,
          .locate = [&run](const v1::JobSpec& /*spec*/) { return run.job; },
          .on_accepted = note_local_base};
}

// Returns false if the lane is to take no more. Under a time limit it trains for a step at least.
bool train_run(const Arguments& arguments, Sweep& sweep, size_t index, const DeviceLane& lane,
               SweepView& view) {
  SweepRun& run = sweep.runs[index];
  const TrainRequest request = request_for(arguments, run, lane);
  RunView own(view, index);
  try {
    read_run_folder(train_locally(request, own), run.outcome);
  } catch (const StoppedForNow&) {
    return false;
  } catch (const Stopped&) {
    return false;
  } catch (const std::exception& error) {
    run.outcome.failure = error.what();
  }
  view.show_end(index);
  return run.outcome.report.is_null() || !own.has_started() || !request.stop().stop_requested();
}

// A folder that holds some other job should not come to light hours from now.
void require_own_folders(const Arguments& arguments, const Sweep& sweep) {
  struct Quiet final : LaunchView {
    void say(const std::string& /*text*/) override {}
    void show_start(const v1::Plan& /*plan*/) override {}
    void show_progress(const v1::Progress& /*progress*/) override {}
    void show_setback(int /*attempt*/, const v1::Failure& /*cause*/) override {}
  } quiet;
  for (const SweepRun& run : sweep.runs) {
    const TrainRequest request = request_for(arguments, run, {});
    if (fs::exists(run.outcome.name)) const TrainRun examined(request, quiet);
  }
}

// Each run checks the disk too, but as if it were the only one.
void require_room_for_all(const Sweep& sweep, const std::vector<v1::PreparedJob>& jobs,
                          const std::vector<DeviceLane>& lanes) {
  std::map<std::string, v1::Plan> plans;
  int64_t lasting = 0, passing = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const fs::path folder = sweep.runs[i].outcome.name;
    if (fs::exists(folder / kReportName)) continue;
    const auto [plan, is_new] = plans.try_emplace(shape_of(jobs[i]));
    if (is_new) plan->second = plan_job(jobs[i], lanes.front());
    const v1::JobSpec& job = jobs[i].job();
    const int64_t checkpoints = checkpoint_disk_bytes(job, plan->second);
    lasting += result_bulk_bytes(jobs[i], plan->second) - bytes_in_folder(folder);
    const int64_t kept =
        job.save_steps() > 0 ? checkpoints - one_checkpoint_bytes(job, plan->second) : 0;
    lasting += kept;
    if (!job.has_require_checkpoints() || job.require_checkpoints()) {
      passing = std::max(passing, checkpoints - kept);
    }
  }
  require_disk_room(sweep.folder, lasting + passing * std::ssize(lanes));
}

}  // namespace

void run_sweep_here(const Arguments& arguments, Sweep& sweep) {
  const std::vector<v1::PreparedJob> jobs = prepare_runs(sweep);
  const std::vector<DeviceLane> lanes =
      divide_devices(arguments, sweep.runs.size(), one_of_each_shape(jobs));
  require_own_folders(arguments, sweep);
  fs::create_directories(sweep.folder);
  require_room_for_all(sweep, jobs, lanes);
  print_message(fmt::format("{}, {} at a time, each on {}.",
                            format_count(std::ssize(sweep.runs), "run"), lanes.size(),
                            format_count(std::ssize(lanes.front()), "device")));
  request_for(arguments, sweep.runs.front(), {}).stop();  // Its first call must be on this thread.
  SweepView view(sweep);
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads;
  threads.reserve(lanes.size());
  for (const DeviceLane& lane : lanes) {
    threads.emplace_back([&] {
      for (size_t index = next++; index < sweep.runs.size() &&
                                  !stop_on_signals().stop_requested() &&
                                  train_run(arguments, sweep, index, lane, view);) {
        index = next++;
      }
    });
  }
}

}  // namespace berth
