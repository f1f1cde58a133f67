// A sweep as jobs on a server.

#include <fmt/format.h>

#include <numeric>
#include <set>

#include "cli/compare_command.h"
#include "cli/connection.h"
#include "cli/server_jobs.h"
#include "cli/sweep/venues.h"
#include "cli/sweep/view.h"
#include "common/failure.h"
#include "coordinator/job_record.h"
#include "launch/interruption.h"

namespace berth {
namespace {

constexpr std::chrono::milliseconds kPauseBetweenLooks{250};

class ServerSweep {
 public:
  ServerSweep(const Arguments& arguments, Sweep& sweep, const fs::path& scratch)
      : arguments_(arguments),
        client_(connect_to_server(arguments).until(stop_on_signals())),
        sweep_(sweep),
        scratch_(scratch),
        view_(sweep) {}

  // A sweep that is refused in part leaves none of its new jobs running.
  void submit_all() {
    std::vector<std::string> new_jobs;
    try {
      for (size_t index = 0; index < sweep_.runs.size(); ++index) submit(index, new_jobs);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput && error.kind() != ErrorKind::kDoesNotFit) throw;
      for (const std::string& id : new_jobs) client_.cancel(id);
      throw;
    }
  }

  void await_all() {
    std::vector<size_t> awaited(jobs_.size());
    std::iota(awaited.begin(), awaited.end(), 0);
    while (true) {
      std::erase_if(awaited, [&](size_t index) { return look_at(index); });
      if (awaited.empty()) return;
      sleep_or_stop(kPauseBetweenLooks * (1 + awaited.size() / 20), stop_on_signals());
    }
  }

 private:
  void submit(size_t index, std::vector<std::string>& new_jobs) {
    SweepRun& run = sweep_.runs[index];
    const v1::SubmitJobResponse answer = submit_or_rejoin(client_, run.job, arguments_.json);
    if (index == 0) print_message(answer.summary());
    const v1::Job& job = answer.job();
    if (!answer.repeated()) new_jobs.push_back(job.id());
    held_out_.add(run, answer.held_out_sha256());
    run.outcome.name = job.id();
    run.outcome.is_job = true;
    view_.say(index, "is job " + job.id());
    jobs_.emplace_back();
  }

  // Returns whether it has ended.
  bool look_at(size_t index) {
    ComparedRun& outcome = sweep_.runs[index].outcome;
    const v1::Job before = std::exchange(jobs_[index], client_.get(outcome.name));
    const v1::Job& job = jobs_[index];
    if (job.state() == v1::JOB_STATE_RUNNING && job.attempt() != before.attempt()) {
      view_.say(index,
                fmt::format("starts{} on {}", job.attempt() > 1 ? " again" : "",
                            fmt::join(std::set(job.workers().begin(), job.workers().end()), ", ")));
    }
    // Behind its own runs, each would only say that the devices are busy.
    if (index == 0 && !job.wait_reason().empty() && job.wait_reason() != before.wait_reason()) {
      view_.say(index, "waits: " + job.wait_reason());
    }
    if (job.has_last_step()) view_.show_step(index, job.last_step());
    if (job.last_evaluation().step() > before.last_evaluation().step()) {
      view_.show_evaluation(index, job.last_evaluation());
    }
    if (!has_ended(job)) return false;
    if (job.state() == v1::JOB_STATE_SUCCEEDED) {
      read_run_of_job(client_, job, scratch_, outcome);
    } else {
      outcome.failure = job.has_failure() ? job.failure().message() : "it was cancelled";
    }
    view_.show_end(index);
    return true;
  }

  const Arguments& arguments_;
  const Client client_;
  Sweep& sweep_;
  const fs::path& scratch_;
  SweepView view_;
  HeldOutCheck held_out_;
  std::vector<v1::Job> jobs_;  // As each was last seen.
};

}  // namespace

void run_sweep_on_server(const Arguments& arguments, Sweep& sweep, const fs::path& scratch) {
  ServerSweep jobs(arguments, sweep, scratch);
  jobs.submit_all();
  try {
    jobs.await_all();
  } catch (const Stopped&) {
    return;  // They carry on.
  }
}

}  // namespace berth
