// The simulation's workers, and the processes that they run.

#include <set>

#include "common/failure.h"
#include "tests/service/fakes.h"
#include "tests/service/simulation.h"

namespace berth {
namespace {

constexpr int kStepsPerCheckpoint = 3;

bool is_same_attempt(const v1::AttemptId& a, const v1::AttemptId& b) {
  return a.job_id() == b.job_id() && a.number() == b.number();
}

// Each simulated device is known by its cuda_index.
std::set<int> devices_used(const v1::Assignment& assignment) {
  std::set<int> devices;
  for (const int rank : assignment.ranks()) {
    devices.insert(assignment.plan().devices(rank).device().cuda_index());
  }
  return devices;
}

}  // namespace

// A new worker process in the same state folder. The old one's ranks died with it.
void Simulation::boot(Machine& machine) {
  v1::Worker& worker = *machine.registration.mutable_worker();
  machine.registration.set_previous_id(worker.id());
  worker.set_id(fmt::format("worker-{}", ++names_given_));
  for (int i = 0; i < worker.devices_size(); ++i) worker.mutable_devices(i)->set_cuda_index(i);
  machine.processes.clear();
  machine.registered = false;
  machine.leaving = false;
  machine.dies_at.reset();
}

void Simulation::upset(Machine& machine) {
  const Millis until = now_ + std::chrono::seconds(below(20));
  if (fault("worker killed", 25)) {
    boot(machine);
    machine.down_until = until;
  } else if (fault("worker frozen", 25)) {
    machine.down_until = until;
  } else if (fault("one-way partition", 25)) {
    machine.deaf_until = until;
  } else if (fault("worker told to stop", 25)) {
    machine.leaving = true;
  } else if (fault("worker that always fails", 40)) {
    machine.broken_until = now_ + std::chrono::seconds(30 + below(90));
    machine.defect = below(3);
  } else if (fault("worker's disk full", 80)) {
    machine.full_until = now_ + std::chrono::seconds(below(60));
  }
}

void Simulation::upset_all() {
  if (fault("outage of all workers", 100)) {
    // In any order, and each before the first is found to have gone.
    for (Machine& machine : machines_) machine.dies_at = now_ + std::chrono::seconds(below(7));
  } else if (fault("server's disk full", 100)) {
    full_until_ = now_ + std::chrono::seconds(below(40));
  }
}

void Simulation::beat(Machine& machine) {
  const std::string id = machine.registration.worker().id();
  const Caller caller = machine.caller();
  if (!machine.registered) {
    machine.registered = send([this, request = machine.registration,
                               caller] { coordinator_->register_worker(request, caller); },
                              machine);
    return;
  }
  if (machine.leaving && machine.processes.empty()) {
    send([this, id, caller] { coordinator_->deregister_worker(id, caller); }, machine);
    return boot(machine);
  }
  v1::HeartbeatRequest request;
  request.set_worker_id(id);
  request.set_leaving(machine.leaving);
  for (const Process& process : machine.processes) {
    if (bug_ == PlantedBug::kIgnoresHeldAttempts) break;
    *request.add_held() = process.assignment.attempt();
    if (process.assignment.halt()) *request.add_halting() = process.assignment.attempt();
  }
  const auto response = std::make_shared<std::optional<v1::HeartbeatResponse>>();
  const auto ask = [this, request, response, caller] {
    try {
      *response = coordinator_->heartbeat(request, caller);
    } catch (const NotFound&) {
      response->reset();
    }
  };
  if (!send(ask, machine)) return;
  const std::optional<v1::HeartbeatResponse>& answer = *response;
  machine.registered = answer.has_value();
  if (answer) obey(machine, *answer);
}

void Simulation::obey(Machine& machine, const v1::HeartbeatResponse& response) {
  std::list<v1::Assignment> wanted(response.assignments().begin(), response.assignments().end());
  for (Process& process : machine.processes) {
    const auto found = std::ranges::find_if(wanted, [&](const v1::Assignment& assignment) {
      return is_same_attempt(assignment.attempt(), process.assignment.attempt());
    });
    if (found == wanted.end()) {
      if (process.dies_at) continue;
      process.dies_at = now_ + std::chrono::seconds(fault("process slow to die", 30) ? 12 : 0);
      continue;
    }
    demand(!process.dies_at, "attempts: one that was withdrawn never comes back");
    if (found->halt() && !process.assignment.halt() && process.unsent &&
        process.unsent->has_checkpoint()) {
      ++tally_["halt against checkpoint"];
    }
    process.assignment.set_halt(found->halt());
    wanted.erase(found);
  }
  for (const v1::Assignment& assignment : wanted) launch(machine, assignment);
}

void Simulation::launch(Machine& machine, const v1::Assignment& assignment) {
  const v1::Worker& worker = machine.registration.worker();
  const v1::JobSpec& spec = assignment.job().job();
  demand(spec.pool().empty() || spec.pool() == worker.pool(), "devices: a job keeps to its pool");
  for (const int device : devices_used(assignment)) {
    demand(worker.devices(device).limit_bytes() >= spec.micro_batch_tokens(),
           "devices: a rank fits its own");
    for (const Process& other : machine.processes) {
      demand(!devices_used(other.assignment).contains(device),
             "devices: one is reused only when its last process is gone");
    }
  }
  Process& process = machine.processes.emplace_back(Process{.assignment = assignment});
  process.hung = assignment.ranks(0) != 0 && fault("rank that never starts", 25);
  if (assignment.ranks(0) != 0) return;
  const v1::Job& job = judge_.cases().at(assignment.attempt().job_id()).record.job();
  for (const v1::StoredCheckpoint& checkpoint : assignment.checkpoints()) {
    demand(
        checkpoint.step() <= job.checkpoint_step() && artifacts_.has(checkpoint.files(0).sha256()),
        "files: a checkpoint that is handed out is whole");
    if (fault("damaged checkpoint", 6)) continue;
    ++tally_["resumption"];
    process.step = process.saved_step = checkpoint.step();
    break;
  }
  demand(assignment.checkpoints().empty() == (job.checkpoint_step() == 0),
         "checkpoints: a stored one is handed out");
}

void Simulation::work(Machine& machine, Process& process) {
  if (process.dies_at) return;
  if (!process.unsent) {
    process.unsent = next_report(machine, process);
    if (!process.unsent || below(4) == 0) return;
  }
  const v1::ReportAttemptRequest report = *process.unsent;
  try {
    if (report.has_success() || report.has_checkpoint()) {
      upload_artifact(*coordinator_, artifacts_, process.upload, "", machine.caller());
    }
  } catch (const NotFound&) {
    return;  // The attempt is over.
  }
  if (report.has_success() && fault("cancellation against finish", 15)) {
    cancel(report.attempt().job_id());
  }
  if (send([this, report, caller = machine.caller()] { deliver(report, caller); }, machine))
    process.unsent.reset();
  if (report.has_success() && fault("finish against cancellation", 15)) {
    cancel(report.attempt().job_id());
  }
}

std::optional<v1::ReportAttemptRequest> Simulation::next_report(const Machine& machine,
                                                                Process& process) {
  if (process.hung || process.finished) return std::nullopt;
  const v1::Assignment& assignment = process.assignment;
  v1::ReportAttemptRequest report;
  *report.mutable_attempt() = assignment.attempt();
  report.set_worker_id(machine.registration.worker().id());
  const auto fail_with = [&](ErrorKind kind) {
    *report.mutable_failure() = to_failure(Error(kind, fmt::format("cause {}.", ++names_given_)));
  };
  const std::string contents =
      fmt::format("{} {}", assignment.job().job().run_name(), process.step);
  const auto save = [&](const char* name) {
    return describe_artifact(process.upload = contents, name);
  };
  const auto crash = [&] {
    fail_with(ErrorKind::kPeerLost);
    report.set_symptom(v1::SYMPTOM_CRASH);
  };
  const bool save_is_due = assignment.halt() || process.step % kStepsPerCheckpoint == 0;

  if (fault("rank hung", 200)) {
    process.hung = true;
    return std::nullopt;
  }
  if (!calm_ && now_ < machine.broken_until) {
    if (machine.defect == 0) {
      crash();
    } else {
      fail_with(machine.defect == 1 ? ErrorKind::kPeerLost : ErrorKind::kSystem);
    }
  } else if (!calm_ && now_ < machine.full_until) {
    report.mutable_shortage()->set_disk(true);
    if (below(2) == 0) report.mutable_shortage()->add_pools();
  } else if (assignment.job().job().run_name().starts_with(kCrashingJob) && process.batches > 0) {
    crash();
  } else if (fault("rank killed", 60)) {
    fail_with(ErrorKind::kPeerLost);
  } else if (fault("machine's fault", 300)) {
    fail_with(ErrorKind::kSystem);
  } else if (fault("bad input", 800)) {
    fail_with(ErrorKind::kBadInput);
  } else if (fault("memory or disk taken", 600)) {
    report.mutable_shortage()->set_disk(below(2) == 0);
    report.mutable_shortage()->add_pools()->set_device("cpu");
  } else if (assignment.ranks(0) != 0 || !gang_is_whole(assignment)) {
    return std::nullopt;
  } else if (process.step == assignment.job().job().max_steps()) {
    *report.mutable_success()->add_outputs() = save("model.safetensors");
  } else if (save_is_due && process.step > process.saved_step) {
    report.mutable_checkpoint()->set_step(process.saved_step = process.step);
    *report.mutable_checkpoint()->add_files() = save("checkpoint/model.safetensors");
  } else if (assignment.halt()) {
    report.mutable_halted();
  } else {
    report.mutable_progress()->set_number(++process.batches);
    report.mutable_progress()->add_entries()->mutable_step()->set_step(++process.step);
  }
  process.finished = !report.has_progress() && !report.has_checkpoint();
  return report;
}

bool Simulation::gang_is_whole(const v1::Assignment& assignment) const {
  int ranks = 0;
  for (const Machine& machine : machines_) {
    for (const Process& process : machine.processes) {
      if (is_same_attempt(process.assignment.attempt(), assignment.attempt()) && !process.hung &&
          !process.dies_at && now_ >= machine.down_until) {
        ranks += process.assignment.ranks_size();
      }
    }
  }
  return ranks == assignment.plan().devices_size();
}

void Simulation::deliver(v1::ReportAttemptRequest report, const Caller& caller) {
  const v1::ReportAttemptRequest sent = report;
  if (bug_ == PlantedBug::kTakesABatchTwice && report.has_progress()) {
    report.mutable_progress()->set_number(++names_given_);
  } else if (bug_ == PlantedBug::kRetriesBadInput && report.has_failure()) {
    report.mutable_failure()->set_kind(v1::FAILURE_KIND_PEER_LOST);
  } else if (bug_ == PlantedBug::kBlamesJobsForMachines &&
             report.failure().kind() == v1::FAILURE_KIND_SYSTEM) {
    report.mutable_failure()->set_kind(v1::FAILURE_KIND_INTERNAL);
  } else if (bug_ == PlantedBug::kHearsOldAttempts) {
    const std::optional<v1::JobRecord> record = store_->find(report.attempt().job_id());
    if (record && is_running(*record) && record->job().attempt() != report.attempt().number()) {
      report.mutable_attempt()->set_number(record->job().attempt());
      report.set_worker_id(record->slots(0).worker_id());
    }
  }
  try {
    coordinator_->report(report, bug_ == PlantedBug::kHearsOldAttempts ? kOperator : caller);
    judge_.accepted(sent, *store_);
  } catch (const NotFound&) {
    ++tally_["report from an old attempt"];
  } catch (const Error& error) {
    // A late copy may name a file that a restart has made the coordinator forget.
    if (!std::string_view(error.what()).ends_with("has not been uploaded")) throw;
  }
}

}  // namespace berth
