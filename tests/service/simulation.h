#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tests/service/simulation_judge.h"

namespace berth {

// Each makes the coordinator act as if it had that bug, by tampering with what reaches it.
enum class PlantedBug {
  kNone,
  kIgnoresHeldAttempts,
  kHearsOldAttempts,
  kIgnoresKeys,
  kTakesABatchTwice,
  kLosesACommit,
  kForgetsWhichFilesAreUsed,
  kRetriesBadInput,
  kHasNoWatchdog,
  kBlamesJobsForMachines,
};

// A real coordinator and store on one thread, with a fake clock, among users, workers, a network
// and a disk that all misbehave as a seed decides. Workers trust it blindly: they start whatever
// they are given, at once. One simulation may exist at a time.
class Simulation {
 public:
  // How often each kind of fault, race and outcome has come about.
  using Tally = std::map<std::string, int>;

  Simulation(int seed, Tally& tally, PlantedBug bug = PlantedBug::kNone);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation();

  // So many events, and then calm until all work is done. Throws Violation.
  void run(int events);

 private:
  // A worker's part in an attempt.
  struct Process {
    v1::Assignment assignment;
    int64_t step = 0;
    int64_t saved_step = 0;
    int64_t batches = 0;
    std::optional<v1::ReportAttemptRequest> unsent;
    std::string upload;  // The contents of the file that it names, if any.
    bool hung = false;
    bool finished = false;
    std::optional<Millis> dies_at;  // Once it is no longer wanted.
  };

  struct Machine {
    v1::RegisterWorkerRequest registration;
    std::list<Process> processes;
    bool registered = false;
    bool leaving = false;
    Millis down_until{0};           // Dead, or frozen with all that it runs.
    Millis deaf_until{0};           // Its calls arrive, but no answer does.
    std::optional<Millis> dies_at;  // In an outage.
    Millis broken_until{0};         // Every rank on it ends, in this way:
    int defect = 0;
    Millis full_until{0};  // Its disk.

    Caller caller() const { return {.name = "rack", .credential = registration.worker().name()}; }
  };

  struct Submission {
    v1::SubmitJobRequest request;
    Caller caller;
  };

  int below(size_t end) { return static_cast<int>(random_() % end); }
  template <typename List>
  auto& any_of(List& list) {
    return *std::next(list.begin(), below(list.size()));
  }
  // True one time in `one_in` while faults last, and then counted.
  bool fault(const char* name, int one_in);

  void next_event();
  void calm_down();
  void take_every_device();
  void restart(const char* cause);
  // Makes a call that may meet a failing disk or a crash, and returns whether it was answered.
  bool call(const std::function<void()>& request);
  // The same over the network, which may lose it or its answer, or deliver it again later.
  bool send(const std::function<void()>& request, const Machine& from);
  void observe();
  void tick();

  void act_as_user();
  void submit(const Submission& submission, bool meets_clean_up = false);
  void cancel(std::string job_id);
  void delete_job(const std::string& job_id);
  void drain(const Machine& machine, bool undo);

  void boot(Machine& machine);
  void upset(Machine& machine);
  void upset_all();
  void beat(Machine& machine);
  void obey(Machine& machine, const v1::HeartbeatResponse& response);
  void launch(Machine& machine, const v1::Assignment& assignment);
  void work(Machine& machine, Process& process);
  std::optional<v1::ReportAttemptRequest> next_report(const Machine& machine, Process& process);
  bool gang_is_whole(const v1::Assignment& assignment) const;
  void deliver(v1::ReportAttemptRequest report, const Caller& caller);

  std::mt19937 random_;
  Tally& tally_;
  const PlantedBug bug_;
  bool calm_ = false;
  Millis now_{0};
  Millis full_until_{0};  // The coordinator's disk.
  TempDir folder_;
  ArtifactStore artifacts_;
  std::optional<Store> store_;
  std::optional<Coordinator> coordinator_;
  Judge judge_;
  std::vector<Machine> machines_;
  std::deque<std::function<void()>> late_messages_;
  std::map<std::string, Submission> submissions_;  // By run_name, until the job is deleted.
  int names_given_ = 0;
  int64_t observed_commits_ = 0;
};

}  // namespace berth
