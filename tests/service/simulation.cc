// The simulation's clock, disk, network and users.

#include "tests/service/simulation.h"

#include <sqlite3.h>

#include "common/failure.h"
#include "tests/service/fakes.h"

namespace berth {
namespace {

using std::chrono::seconds;

constexpr size_t kMostLiveJobs = 7;
constexpr size_t kMostEndedJobs = 5;
constexpr seconds kSimulatedLease{8};
constexpr seconds kSimulatedGrace{120};
constexpr seconds kLongestCalm{1800};
constexpr int kLongestRestLeases = 17;

// Every SQLite commit of the process passes through here.
struct SimulatedDisk {
  int64_t commits = 0;
  std::optional<int> commits_left;  // After so many more, all fail.
  int refusals = 0;
} simulated_disk;

int refuses_commit(void* /*unused*/) {
  SimulatedDisk& disk = simulated_disk;
  if (disk.commits_left == 0) return ++disk.refusals;
  if (disk.commits_left) --*disk.commits_left;
  ++disk.commits;
  return 0;
}

int attach_simulated_disk(sqlite3* database, char** /*error*/,
                          const sqlite3_api_routines* /*api*/) {
  sqlite3_commit_hook(database, refuses_commit, nullptr);
  return SQLITE_OK;
}

}  // namespace

Simulation::Simulation(int seed, Tally& tally, PlantedBug bug)
    : random_(seed),
      tally_(tally),
      bug_(bug),
      artifacts_(folder_.path() / "files", folder_.path() / "scratch", Durability::kThrowAway),
      judge_(artifacts_) {
  simulated_disk = {};
  sqlite3_auto_extension(reinterpret_cast<void (*)()>(attach_simulated_disk));
  for (const std::vector<int>& sizes : {std::vector{8, 8}, {8}, {4, 4}, {4}}) {
    Machine& machine = machines_.emplace_back();
    v1::Worker& worker = *machine.registration.mutable_worker();
    worker.set_name(fmt::format("machine-{}", machines_.size()));
    worker.set_version(BERTH_VERSION);
    worker.set_pool(machines_.size() % 2 == 0 ? "even" : "");
    for (const int bytes : sizes) *worker.add_devices() = device_with(bytes);
    boot(machine);
  }
  restart("first start");
}

Simulation::~Simulation() { sqlite3_reset_auto_extension(); }

void Simulation::run(int events) {
  for (int event = 0; event < events; ++event) next_event();
  calm_down();
}

bool Simulation::fault(const char* name, int one_in) {
  if (calm_ || below(one_in) != 0) return false;
  ++tally_[name];
  return true;
}

void Simulation::next_event() {
  Machine& machine = any_of(machines_);
  const int dice = below(100);
  if (dice < 5) {
    tick();
  } else if (dice < 11) {
    if (!calm_) act_as_user();
  } else if (dice < 13) {
    if (late_messages_.empty()) return;
    const auto message = late_messages_.begin() + below(late_messages_.size());
    ++tally_["late message"];
    call(*message);
    late_messages_.erase(message);
  } else if (now_ < machine.down_until) {
    return;
  } else if (dice < 15) {
    upset(machine);
    upset_all();
    if (!fault("coordinator killed at rest", 40)) return;
    restart("restart");
    while (fault("crash during recovery", 3)) {
      tick();
      restart("restart");
    }
  } else if (dice < 50 || machine.processes.empty()) {
    beat(machine);
  } else {
    work(machine, any_of(machine.processes));
  }
}

// What has hung stays hung: that is for the coordinator to end.
void Simulation::calm_down() {
  calm_ = true;
  const auto is_idle = [](const Machine& machine) { return machine.processes.empty(); };
  const Millis deadline = now_ + kLongestCalm;
  for (int event = 0; !judge_.live().empty() || !std::ranges::all_of(machines_, is_idle); ++event) {
    demand(now_ < deadline, "liveness: once faults stop, every job ends and no process is left");
    if (event % 100 == 0) {
      for (const Machine& machine : machines_) drain(machine, /*undo=*/true);
    }
    next_event();
  }
  take_every_device();
  while (!judge_.ended().empty()) delete_job(judge_.ended().front());
  for (int quarter = 0; quarter < 8; ++quarter) coordinator_->pass_time(kSimulatedGrace / 4);
  demand(artifacts_.digests().empty(), "files: none is left when no job is");
}

// The proof that nothing is still reserved, once lowered limits and rests have had time to lapse.
void Simulation::take_every_device() {
  late_messages_.clear();
  for (const Millis end = now_ + kLongestRestLeases * kSimulatedLease; now_ < end; tick()) {
    for (Machine& machine : machines_) {
      if (now_ >= machine.down_until) beat(machine);
    }
  }
  int devices = 0;
  for (const Machine& machine : machines_) {
    drain(machine, /*undo=*/true);
    devices += machine.registration.worker().devices_size();
  }
  Submission whole;
  *whole.request.mutable_spec() = job_needing(devices, 4);
  submit(whole);
  demand(judge_.live().size() == 1 && is_running(judge_.cases().at(judge_.live()[0]).record),
         "devices: all end free");
  cancel(judge_.live()[0]);
}

void Simulation::restart(const char* cause) {
  ++tally_[cause];
  coordinator_.reset();
  store_.reset();
  const fs::path file = folder_.path() / "jobs.sqlite";
  if (now_ > Millis(0) && bug_ == PlantedBug::kLosesACommit) {
    run_sql(file, "DELETE FROM jobs WHERE live AND number = (SELECT max(number) FROM jobs)");
  } else if (now_ > Millis(0) && bug_ == PlantedBug::kForgetsWhichFilesAreUsed) {
    run_sql(file, "DELETE FROM files");
  }
  store_.emplace(file, Durability::kThrowAway);
  CoordinatorOptions options{.planner = fake_plan,
                             .preparer = fake_prepare,
                             .log =
                                 [this](const LogEntry& entry) {
                                   for (const char* news : {"is set aside", "has proved itself"}) {
                                     if (entry.text.find(news) != std::string::npos)
                                       ++tally_[fmt::format("worker {}", news)];
                                   }
                                 },
                             .lease = kSimulatedLease,
                             .stall_timeout = seconds(20),
                             .halt_timeout = seconds(10),
                             .backfill_window = seconds(15),
                             .artifact_grace = kSimulatedGrace,
                             .longest_wait = Millis(0)};
  if (bug_ == PlantedBug::kHasNoWatchdog) options.stall_timeout = std::chrono::years(1);
  coordinator_.emplace(*store_, artifacts_, options);
  observe();
  for (const auto* ids : {&judge_.live(), &judge_.ended()}) {
    for (const std::string& id : *ids) {
      judge_.revisit(id, judge_.cases().at(id).events.size(), *coordinator_);
    }
  }
}

// A crash is a disk that takes no more commits, and a restart before anything is answered.
bool Simulation::call(const std::function<void()>& request) {
  SimulatedDisk& disk = simulated_disk;
  const bool is_doomed = !calm_ && below(40) == 0;
  const bool crashes = is_doomed && below(8) == 0;
  const int64_t commits_before = disk.commits;
  disk.refusals = 0;
  if (is_doomed) disk.commits_left = below(2);
  if (!calm_ && now_ < full_until_) disk.commits_left = 0;
  bool answered = true;
  try {
    request();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kSystem || disk.refusals == 0) throw;
    answered = false;
  }
  disk.commits_left.reset();
  if (crashes && (disk.commits > commits_before || disk.refusals > 0)) {
    restart(disk.commits > commits_before ? "crash after a commit" : "crash before a commit");
    return false;
  }
  if (disk.refusals > 0) ++tally_["failed write"];
  observe();
  return answered;
}

bool Simulation::send(const std::function<void()>& request, const Machine& from) {
  if (fault("repeated or delayed message", 25)) late_messages_.push_back(request);
  if (fault("lost request", 40)) return false;
  return call(request) && now_ >= from.deaf_until && !fault("lost answer", 40);
}

void Simulation::observe() {
  if (std::exchange(observed_commits_, simulated_disk.commits) == simulated_disk.commits) return;
  judge_.observe(*store_, *coordinator_);
}

void Simulation::tick() {
  now_ += seconds(1);
  call([&] { coordinator_->pass_time(seconds(1)); });
  for (Machine& machine : machines_) {
    if (machine.dies_at && now_ >= *machine.dies_at) {
      boot(machine);
      machine.down_until = now_ + kSimulatedLease + seconds(below(20));
    }
    if (now_ < machine.down_until) continue;
    machine.processes.remove_if(
        [&](const Process& process) { return process.dies_at && now_ >= *process.dies_at; });
  }
}

void Simulation::act_as_user() {
  if (judge_.ended().size() > kMostEndedJobs) delete_job(judge_.ended().front());
  if (!judge_.live().empty()) {
    const std::string id = any_of(judge_.live());
    if (fault("reconnecting watcher", 4)) {
      judge_.revisit(id, below(judge_.cases().at(id).events.size()), *coordinator_);
    }
    if (fault("cancellation", 40)) cancel(id);
  }
  if (!submissions_.empty() && fault("repeated submission", 6)) submit(any_of(submissions_).second);
  if (fault("drain", 100)) drain(any_of(machines_), /*undo=*/false);
  if (below(5) == 0) drain(any_of(machines_), /*undo=*/true);
  if (judge_.live().size() >= kMostLiveJobs) return;

  // Two users may well choose the same key.
  const int number = ++names_given_;
  const std::string name =
      fmt::format("{}-{}", fault("job that crashes", 25) ? kCrashingJob : "job", number);
  Submission& submission = submissions_[name];
  submission.caller.name = number % 2 == 0 ? "ann" : "bob";
  submission.caller.max_priority = 1;
  if (bug_ != PlantedBug::kIgnoresKeys) {
    submission.request.set_idempotency_key(std::to_string(number / 2));
  }
  v1::JobSpec& spec = *submission.request.mutable_spec();
  spec.set_run_name(name);
  spec.set_data_parallel(1 + below(3));
  spec.set_micro_batch_tokens(below(3) == 0 ? 8 : 4);
  spec.set_max_steps(2 + below(12));
  spec.set_priority(below(4) == 0 ? 1 : 0);
  if (spec.data_parallel() == 1 && below(3) == 0) spec.set_pool("even");
  submit(submission, !judge_.ended().empty() && fault("clean-up against submission", 4));
}

void Simulation::submit(const Submission& submission, bool meets_clean_up) {
  v1::SubmitJobRequest request = submission.request;
  const std::string name = request.spec().run_name();
  *request.mutable_inputs()->mutable_train_file() = upload_artifact(
      *coordinator_, artifacts_, std::to_string(request.spec().max_steps()), "", submission.caller);
  if (meets_clean_up) {
    // A job that may share the upload goes. There is no crash, which would forget who asked for it.
    calm_ = true;
    delete_job(judge_.ended().front());
    call([&] { coordinator_->pass_time(Millis(0)); });
    calm_ = false;
    demand(artifacts_.has(request.inputs().train_file().sha256()),
           "files: an upload stays until it is used");
  }
  bool refused = false;
  call([&] {
    try {
      const auto response = coordinator_->submit(request, [] { return false; }, submission.caller);
      refused = response.has_refusal();
      if (!refused) judge_.acknowledged(response.job());
      if (response.job().wait_reason().ends_with("busy with other jobs"))
        ++tally_["race for a device"];
    } catch (const Error& error) {
      refused = std::string_view(error.what()).ends_with("needs more devices");
      if (!refused) throw;
    }
  });
  if (refused) {
    ++tally_["refusal"];
    submissions_.erase(name);
  }
}

void Simulation::cancel(std::string job_id) {
  call([&] {
    const std::optional<v1::JobRecord> before = store_->find(job_id);
    if (!before) return;
    coordinator_->cancel(job_id, {before->job().owner()});
    demand(store_->find(job_id).value().job().state() ==
               (has_ended(before->job()) ? before->job().state() : v1::JOB_STATE_CANCELLED),
           "durability: a cancellation that was acknowledged is stored, unless the job had ended");
  });
}

void Simulation::delete_job(const std::string& job_id) {
  const v1::Job job = judge_.cases().at(job_id).record.job();
  judge_.revisit(job.id(), 0, *coordinator_);
  ++tally_[v1::JobState_Name(job.state())];
  for (const v1::JobEvent& event : judge_.cases().at(job.id()).events) {
    const auto tell_of = [&](const char* name, const std::string& text, const char* words) {
      if (text.find(words) != std::string::npos) ++tally_[name];
    };
    const std::string& failure = event.state_change().failure().message();
    tell_of("lease ran out", failure, "stopped answering");
    tell_of("watchdog fired", failure, "no progress");
    tell_of("job given up", failure, "giving up");
    tell_of("backoff", event.state_change().wait_reason(), "again shortly");
    tell_of("preemption", event.progress().note(), "priority");
  }
  submissions_.erase(job.spec().run_name());
  judge_.forget(job.id());
  full_until_ = {};  // This is what the store keeps its reserve for.
  while (store_->find(job.id())) call([&] { coordinator_->delete_job(job.id(), {job.owner()}); });
}

void Simulation::drain(const Machine& machine, bool undo) {
  v1::DrainWorkerRequest request;
  request.set_worker(machine.registration.worker().name());
  request.set_undo(undo);
  try {
    call([&] { coordinator_->drain(request); });
  } catch (const NotFound&) {
    simulated_disk.commits_left.reset();
  }
}

}  // namespace berth
