#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/failure.h"
#include "coordinator/coordinator.h"
#include "tests/service/fakes.h"

namespace berth {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

inline constexpr Millis kTestLease = std::chrono::seconds(20);

// A coordinator whose clock the test drives, and workers of one device that do as they are told.
class CoordinatorTest : public testing::Test {
 protected:
  struct FakeWorker {
    std::vector<v1::Assignment> held;
    bool stuck = false;  // What it holds cannot be ended.
    bool leaving = false;
  };

  CoordinatorTest() { restart(); }

  void restart() {
    coordinator.reset();
    store.emplace(file, Durability::kThrowAway);
    coordinator.emplace(*store, artifacts, options);
  }

  v1::Artifact upload(const std::string& contents, const std::string& name = "",
                      const Caller& caller = kOperator) {
    return upload_artifact(*coordinator, artifacts, contents, name, caller);
  }
  // Workers whose ids begin alike have one key, as those of one state folder do.
  static Caller as_worker(const std::string& id) {
    return {.name = "rack", .credential = id.substr(0, 1)};
  }

  v1::SubmitJobResponse offer(const v1::JobSpec& spec, const std::string& key = "",
                              const Caller& caller = kOperator) {
    v1::SubmitJobRequest request;
    *request.mutable_spec() = spec;
    *request.mutable_inputs()->mutable_train_file() = upload(rows, "", caller);
    request.set_idempotency_key(key);
    v1::SubmitJobResponse response = coordinator->submit(request, [] { return false; }, caller);
    settle();
    return response;
  }
  std::string submit(int ranks = 1, const std::string& key = "") {
    return offer(job_needing(ranks), key).job().id();
  }

  v1::RegisterWorkerRequest registration(const std::string& id) const {
    v1::RegisterWorkerRequest request;
    request.mutable_worker()->set_id(id);
    request.mutable_worker()->set_name("node-" + id);
    request.mutable_worker()->set_version(BERTH_VERSION);
    *request.mutable_worker()->add_devices() = workers_device;
    return request;
  }
  void enrol(const std::string& id, const std::string& previous_id = "",
             const std::string& version = BERTH_VERSION) {
    v1::RegisterWorkerRequest request = registration(id);
    request.set_previous_id(previous_id);
    request.mutable_worker()->set_version(version);
    coordinator->register_worker(request, as_worker(id));
    workers.erase(previous_id);
    workers[id] = {};
    settle();
  }

  // What the worker's next heartbeat tells it to run.
  std::vector<v1::Assignment> assigned(const std::string& id) {
    FakeWorker& worker = workers.at(id);
    v1::HeartbeatRequest request;
    request.set_worker_id(id);
    request.set_leaving(worker.leaving);
    for (const v1::Assignment& held : worker.held) *request.add_held() = held.attempt();
    v1::HeartbeatResponse response;
    try {
      response = coordinator->heartbeat(request, as_worker(id));
    } catch (const NotFound&) {
      coordinator->register_worker(registration(id), as_worker(id));
      response = coordinator->heartbeat(request, as_worker(id));
    }
    std::vector<v1::Assignment> wanted(response.assignments().begin(),
                                       response.assignments().end());
    if (!worker.stuck) worker.held = wanted;
    return wanted;
  }
  // Enough heartbeats for each worker to drop an attempt, say so, and take up the next.
  void settle() {
    for (int round = 0; round < 3; ++round) {
      for (const auto& [id, worker] : workers) assigned(id);
    }
  }
  void pass(Millis time) {
    for (; time > Millis(0); time -= kTestLease / 2) {
      coordinator->pass_time(std::min(time, kTestLease / 2));
      settle();
    }
  }

  static v1::ReportAttemptRequest news(const std::string& worker, const std::string& job,
                                       int attempt) {
    v1::ReportAttemptRequest report;
    report.set_worker_id(worker);
    report.mutable_attempt()->set_job_id(job);
    report.mutable_attempt()->set_number(attempt);
    return report;
  }
  void tell(const v1::ReportAttemptRequest& report) {
    coordinator->report(report, as_worker(report.worker_id()));
    settle();
  }
  void report_step(const std::string& worker, const std::string& job, int attempt, int step) {
    v1::ReportAttemptRequest report = news(worker, job, attempt);
    report.mutable_progress()->set_number(step);
    report.mutable_progress()->add_entries()->mutable_step()->set_step(step);
    tell(report);
  }
  // Returns the digest of the checkpoint's one file.
  std::string report_checkpoint(const std::string& worker, const std::string& job, int attempt,
                                int step) {
    v1::ReportAttemptRequest report = news(worker, job, attempt);
    const std::string name = fmt::format("checkpoint-{}/model.safetensors", step);
    report.mutable_checkpoint()->set_step(step);
    *report.mutable_checkpoint()->add_files() = upload(job + name, name, as_worker(worker));
    *report.mutable_checkpoint()->add_description() = upload(job, "config.json", as_worker(worker));
    tell(report);
    return report.checkpoint().files(0).sha256();
  }
  void report_success(const std::string& worker, const std::string& job, int attempt) {
    v1::ReportAttemptRequest report = news(worker, job, attempt);
    report.mutable_success();
    tell(report);
  }
  void report_halted(const std::string& worker, const std::string& job, int attempt) {
    v1::ReportAttemptRequest report = news(worker, job, attempt);
    report.mutable_halted();
    tell(report);
  }
  void report_failure(const std::string& worker, const std::string& job, int attempt,
                      ErrorKind kind, const std::string& message,
                      v1::Symptom symptom = v1::SYMPTOM_UNSPECIFIED) {
    v1::ReportAttemptRequest report = news(worker, job, attempt);
    report.set_symptom(symptom);
    *report.mutable_failure() = to_failure(Error(kind, message));
    tell(report);
  }
  void report_shortage(const std::string& worker, const std::string& job, int free_bytes,
                       bool disk = false) {
    v1::ReportAttemptRequest report = news(worker, job, get(job).attempt());
    report.mutable_shortage()->set_message("taken");
    report.mutable_shortage()->set_disk(disk);
    v1::MemoryPool& pool = *report.mutable_shortage()->add_pools();
    pool.set_device("cpu");
    pool.set_free_bytes(free_bytes);
    tell(report);
  }

  v1::Job get(const std::string& job) const { return coordinator->get(job, kOperator); }
  int64_t limit_planned(const std::string& job) {
    return get(job).plan().devices(0).device().limit_bytes();
  }
  v1::JobState state(const std::string& job) { return get(job).state(); }

  // Follows the job to its end.
  std::vector<v1::JobEvent> watch(const std::string& job, int64_t after = 0) {
    std::vector<v1::JobEvent> all;
    while (const auto events = coordinator->events_after(job, after)) {
      for (const v1::JobEvent& event : *events) {
        EXPECT_EQ(event.sequence(), ++after);
        all.push_back(event);
      }
    }
    return all;
  }
  std::vector<v1::LogLine> read_log(const std::string& job) {
    std::vector<v1::LogLine> all;
    while (const auto lines =
               coordinator->logs_after(job, all.empty() ? 0 : all.back().sequence(), false)) {
      all.insert(all.end(), lines->begin(), lines->end());
    }
    return all;
  }

  std::atomic<int> preparations = 0;
  std::atomic<int> plans_made = 0;
  std::atomic<int> plans_resumed = 0;
  // For the next restart().
  CoordinatorOptions options{
      .planner =
          [this](const auto& job, auto devices, const v1::Plan* previous) {
            ++(previous == nullptr ? plans_made : plans_resumed);
            return fake_plan(job, devices, previous);
          },
      .preparer =
          [this](const v1::PreparationOrder& order, const Abandoned& abandoned) {
            ++preparations;
            return fake_prepare(order, abandoned);
          },
      .log = [](const LogEntry&) {},
      .lease = kTestLease,
      .artifact_grace = std::chrono::minutes(8),
      .longest_wait = Millis(0)};
  TempDir folder;
  fs::path file = folder.path() / "jobs.sqlite";
  ArtifactStore artifacts{folder.path() / "files", folder.path() / "scratch",
                          Durability::kThrowAway};
  std::string rows = "rows";
  v1::Device workers_device = device_with(8);
  std::optional<Store> store;
  std::optional<Coordinator> coordinator;
  std::map<std::string, FakeWorker> workers;
};

}  // namespace berth
