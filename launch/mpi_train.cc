// `berth train` under mpirun or srun: each process is a rank, and there is no coordinator.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "common/failure.h"
#include "engine/job/record.h"
#include "engine/plan/planner.h"
#include "engine/train/stop_after_a_step.h"
#include "launch/interruption.h"
#include "launch/mpi_devices.h"
#include "launch/mpi_launch.h"
#include "launch/mpi_relay.h"
#include "launch/mpi_team.h"
#include "launch/train_run.h"

namespace berth {
namespace {

// Many failures strike all the ranks at once, and others lead to a lost peer elsewhere. So that the
// user reads the cause, and once, those with less to tell wait this long to be ended by another.
constexpr std::chrono::seconds kTurnToSpeak{2};

// mpirun clears its own folder away even after it has killed us.
fs::path scratch_folder() {
  const char* session = std::getenv("OMPI_FILE_LOCATION");
  return session != nullptr && fs::is_directory(session) ? session : temp_root();
}

// NCCL logs to standard output, which is for the result. While this lives, that is standard error.
class OutputDiverted {
 public:
  OutputDiverted() { point_output_at(STDERR_FILENO); }
  OutputDiverted(const OutputDiverted&) = delete;
  OutputDiverted& operator=(const OutputDiverted&) = delete;
  ~OutputDiverted() {
    point_output_at(original_);
    ::close(original_);
  }

 private:
  static void point_output_at(int descriptor) {
    std::fflush(stdout);
    ::dup2(descriptor, STDOUT_FILENO);
  }

  int original_ = ::dup(STDOUT_FILENO);
};

template <typename Message>
Message as_on_leader(const MpiTeam& team, Message message) {
  message.ParseFromString(team.from_leader(message.SerializeAsString()));
  return message;
}

class MpiTraining {
 public:
  MpiTraining(MpiWorld& world, const TrainRequest& request, LaunchView& view,
              const MpiLaunch& launch)
      : team_(world), request_(request), view_(view) {
    task_.may_be_cut_off = launch.is_mpiruns;
  }

  // Returns the leader's output folder. Throws TeamFailure, or a failure that is this process's
  // alone.
  std::optional<fs::path> run() {
    team_.together([&] {
      if (request_.misuse) std::rethrow_exception(request_.misuse);
    });
    on_leader([&] { run_.emplace(request_, view_); });
    if (team_.from_leader(run_ && run_->is_finished() ? "finished" : "").empty()) {
      read_inputs();
      agree_on_plan();
      const std::vector<RunEnd> ends = team_.everyone().gather(train());
      on_leader([&] {
        if (ends[members_.front()] == RunEnd::kStopped) run_->throw_stop();
        run_->publish();
      });
    }
    return run_ ? std::optional(run_->folder()) : std::nullopt;
  }

  // Says why, unless another process does first, and ends them all.
  void abort(const std::exception& error) {
    const std::lock_guard only_once(aborting_);
    team_.world().give_up();
    const int turn = kind_of(error) == ErrorKind::kPeerLost ? 2 : task_.rank == 0 ? 0 : 1;
    std::this_thread::sleep_for(turn * kTurnToSpeak);
    const std::string whose = team_.leads() ? "" : team_.describe(team_.rank()) + ": ";
    view_.say(fmt::format("berth: {}{}", whose, error.what()));
    run_.reset();
    tokens_.reset();
    temporary_inputs_.clear();
    team_.world().abort(exit_code(kind_of(error)));
  }

 private:
  void on_leader(const std::function<void()>& work) {
    team_.together([&] {
      if (team_.leads()) work();
    });
  }

  // The first process on each host reads and tokenises the inputs for all that are there.
  void read_inputs() {
    Migration migration = run_ ? run_->migration().value_or(Migration()) : Migration();
    migration.keys = as_on_leader(team_, migration.keys);
    task_.began_in = team_.from_leader(migration.began_in);
    task_.furnishes_checkpoints = true;
    std::string record;
    team_.together([&] {
      const JobDraft draft(request_.job_file, request_.job_flags);
      const v1::JobSpec spec = task_.began_in.empty() ? draft.resolve() : draft.resolve(migration);
      record = job_record(spec, {});
      if (!team_.is_first_on_host()) return;
      LocalJob job = run_ ? run_->job() : request_.locate(spec);
      job.began_in = task_.began_in;
      task_.input_hashes = hashes_by_name(run_ ? run_->inputs() : hash_inputs(job));
      task_.model_dir = job.files.model_dir;
      temporary_inputs_ = job.temporary;
      task_.tokens_dir = fs::absolute(tokens_.emplace(scratch_folder()).path());
      task_.job = prepare_locally(job, task_.tokens_dir);
    });
    require_same_as_leader(record, /*applies=*/true);
    require_same_as_leader(job_record({}, task_.input_hashes), team_.is_first_on_host());

    task_.job = as_on_leader(team_, task_.job);
    task_.model_dir = team_.gather_text(task_.model_dir)[team_.host()];
    task_.tokens_dir = team_.gather_text(task_.tokens_dir)[team_.host()];
    share_input_hashes();
  }

  void require_same_as_leader(const std::string& record, bool applies) {
    const std::string leaders = team_.from_leader(record);
    team_.together([&] {
      const std::vector<std::string> differences = record_differences(leaders, record);
      if (applies && !differences.empty()) {
        bad_input("its job is not that of process 0: {}", fmt::join(differences, "; "));
      }
    });
  }

  void share_input_hashes() {
    const std::string encoded = team_.from_leader(nlohmann::json(task_.input_hashes).dump());
    nlohmann::json::parse(encoded).get_to(task_.input_hashes);
  }

  void agree_on_plan() {
    const std::vector<v1::Device> pool =
        pool_devices(team_, request_.devices, request_.network,
                     run_ ? run_->machine().host : measure_host(), view_);
    on_leader([&] { task_.plan = run_->plan(task_.job, pool); });
    task_.plan = as_on_leader(team_, task_.plan);
    for (const v1::DevicePlan& device : task_.plan.devices()) members_.push_back(device.position());
    team_.together([&] {
      if (team_.rank() == members_.front() && !writes_on_leaders_host()) require_scratch_room();
    });
    on_leader([&] {
      run_->accept(task_.job, task_.plan);
      if (!writes_on_leaders_host()) run_->result().reserve_room(size_of_result().finished());
      view_.show_start(with_sample(task_.plan, task_.job));
      if (task_.may_be_cut_off && !run_->checkpoint_dir().empty()) {
        view_.say(
            "To stop with a checkpoint, send mpirun SIGUSR1. After Ctrl-C or SIGTERM it leaves "
            "only a second for one.");
      }
    });
  }

  bool writes_on_leaders_host() const {
    return team_.host_of(members_.front()) == team_.host_of(MpiTeam::kLeader);
  }

  ResultSize size_of_result() const { return result_size(task_.job, task_.plan, task_.model_dir); }

  void require_scratch_room() const {
    const int64_t result = size_of_result().total();
    require_disk_room(scratch_folder(), result);
    check_room_for_checkpoints(scratch_folder(), task_.job.job(), task_.plan, result);
  }

  // What a process that the plan leaves out returns means nothing.
  RunEnd train() {
    const int me = team_.rank();
    const int first = members_.front();
    const auto place = std::find(members_.begin(), members_.end(), me);
    const bool trains = place != members_.end();
    task_.rank = static_cast<int>(place - members_.begin());

    MpiWorld& world = team_.world();
    const std::vector<int> alone = {me};
    const std::vector<int> ends = {MpiTeam::kLeader, first};
    const bool relays = first != MpiTeam::kLeader && (team_.leads() || me == first);
    const auto line = world.group(relays ? ends : alone, /*timeout=*/std::nullopt);
    const auto ranks = world.group(trains ? members_ : alone, kCollectiveTimeout);
    const auto rendezvous = world.rendezvous(trains ? members_ : alone);
    const bool same_host = writes_on_leaders_host();

    const ProgressSink show = [&](const v1::Progress& news) { view_.show_progress(news); };
    std::jthread listener;
    RunEnd end = RunEnd::kFinished;
    or_abort([&] {
      if (relays && team_.leads()) {
        listener = std::jthread([&] {
          or_abort([&] {
            serve_first_rank(*line, folders(), same_host, show,
                             [&] { run_->result().release_room(); });
          });
        });
      }
      if (relays && me == first) {
        LineToLeader leader(*line, same_host, scratch_folder());
        end = run_own_rank(*ranks, *rendezvous, leader.folders(),
                           [&](const v1::Progress& news) { leader.report(news); });
        leader.close();
      } else if (trains) {
        end = run_own_rank(*ranks, *rendezvous, me == first ? folders() : RunFolders(), show);
      }
    });
    return end;
  }

  RunEnd run_own_rank(Communicator& ranks, Rendezvous& rendezvous, const RunFolders& folders,
                      const ProgressSink& progress) {
    StopAfterAStep stop(request_.stop());
    task_.stop = stop.token();
    task_.checkpoint_dir = folders.checkpoints;
    task_.output_dir = folders.result;
    const OutputDiverted diverted;
    return run_rank(task_, ranks, rendezvous, [&](const v1::Progress& news) {
      stop.see(news);
      progress(news);
    });
  }

  // The leader's, for a process that may have another working directory.
  RunFolders folders() {
    const fs::path& checkpoints = run_->checkpoint_dir();
    return {checkpoints.empty() ? checkpoints : fs::absolute(checkpoints),
            fs::absolute(run_->result().source())};
  }

  void or_abort(const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      abort(error);
    }
  }

  MpiTeam team_;
  const TrainRequest& request_;
  LaunchView& view_;
  std::optional<TrainRun> run_;    // On the leader.
  std::optional<TempDir> tokens_;  // On the first process of each host.
  std::vector<std::shared_ptr<const TempDir>> temporary_inputs_;  // Likewise. See LocalJob.
  RankTask task_;
  std::vector<int> members_;  // The process of each of the plan's ranks.
  std::mutex aborting_;
};

}  // namespace

std::optional<fs::path> train_under_mpi(const TrainRequest& request, LaunchView& view,
                                        const MpiLaunch& launch) {
  stop_on_signals();  // A launcher signals every process, whatever each is doing.
  if (!launch.can_join) {
    bad_input(
        "srun started {} tasks with nothing for MPI to join them by: give it --mpi=pmix. To train "
        "in this process alone, unset SLURM_PROCID",
        launch.size);
  }
  const std::unique_ptr<MpiWorld> world = start_mpi();
  if (world->size() != launch.size) {
    world->finalize();
    bad_input("{} processes were started, but MPI joins {} of them: give srun --mpi=pmix",
              launch.size, world->size());
  }
  std::optional<fs::path> folder;
  std::exception_ptr failure;
  {
    MpiTraining training(*world, request, view, launch);
    try {
      folder = training.run();
    } catch (const TeamFailure& of_the_team) {
      failure = of_the_team.cause;
    } catch (const std::exception& error) {
      training.abort(error);
    }
  }
  world->finalize();
  if (failure) std::rethrow_exception(failure);
  return folder;
}

}  // namespace berth
