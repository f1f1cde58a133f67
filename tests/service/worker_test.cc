// Real workers, with all of their threads, around a real coordinator and scripted ranks.

#include "worker/worker.h"

#include "tests/service/direct_client.h"
#include "tests/service/fakes.h"

namespace berth {
namespace {

using testing::Contains;
using testing::HasSubstr;

// Its threads run from construction until it is stopped.
class RunningWorker {
 public:
  RunningWorker(const std::string& id, int devices, std::chrono::milliseconds rank_timeout)
      : worker_(Client({.host = "127.0.0.1"}), cache_,
                {.id = id,
                 .devices = std::vector(devices, device_with(8)),
                 .checkpoints = folder_.path() / "checkpoints",
                 .log = [](const LogEntry&) {},
                 .rank_timeout = rank_timeout}) {}

  const Worker& worker() const { return worker_; }
  bool keeps_nothing() const {
    return fs::is_empty(cache_.scratch()) &&
           KeptCheckpoints(folder_.path() / "checkpoints").jobs().empty();
  }
  void stop() { thread_ = {}; }

 private:
  TempDir folder_;
  ArtifactStore cache_{folder_.path() / "files", folder_.path() / "scratch",
                       Durability::kThrowAway};
  Worker worker_;
  std::jthread thread_{[this](const std::stop_token& stop) { worker_.run(stop); }};
};

bool eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

// The coordinator's clock stands still, so no lease ends however slow the machine is.
class WorkerTest : public testing::Test {
 protected:
  WorkerTest() { direct_clients_to(coordinator, artifacts); }

  RunningWorker& start_worker(const std::string& id, int devices = 1,
                              std::chrono::milliseconds rank_timeout = std::chrono::minutes(1)) {
    RunningWorker& started = workers.emplace_back(id, devices, rank_timeout);
    EXPECT_TRUE(eventually([&] { return started.worker().is_enrolled(); }));
    return started;
  }

  // scripted_rank.cc has the scripts.
  void submit(const std::string& script, int ranks = 1) {
    v1::SubmitJobRequest request;
    (*request.mutable_spec() = job_needing(ranks)).set_run_name(script);
    *request.mutable_inputs()->mutable_train_file() =
        upload_artifact(coordinator, artifacts, "rows");
    id = coordinator.submit(request, [] { return false; }).job().id();
  }

  v1::Job job() const { return coordinator.get(id); }
  bool reaches(v1::JobState state) const {
    return eventually([&] { return job().state() == state; });
  }
  int64_t steps_in_result() const {
    return std::stoll(read_file(artifacts.path(job().outputs(0).sha256())));
  }

  std::vector<v1::JobEvent> events() const { return store.events_after(id, 0, 1'000'000); }
  std::vector<v1::Failure> setbacks() const {
    std::vector<v1::Failure> failures;
    for (const v1::JobEvent& event : events()) {
      if (event.state_change().has_failure()) failures.push_back(event.state_change().failure());
    }
    return failures;
  }

  TempDir folder;
  ArtifactStore artifacts{folder.path() / "files", folder.path() / "scratch",
                          Durability::kThrowAway};
  Store store{folder.path() / "jobs.sqlite", Durability::kThrowAway};
  Coordinator coordinator{store,
                          artifacts,
                          {.planner = fake_plan,
                           .preparer = fake_prepare,
                           .log = [](const LogEntry&) {},
                           .longest_wait = std::chrono::milliseconds(20)}};
  std::string id;
  std::list<RunningWorker> workers;
};

TEST_F(WorkerTest, RanksOnTwoWorkersMeetAndTheirOutputAndResultArrive) {
  const RunningWorker& a = start_worker("a", 2);
  const RunningWorker& b = start_worker("b", 1);
  submit("finish", 3);
  ASSERT_TRUE(reaches(v1::JOB_STATE_SUCCEEDED));
  EXPECT_EQ(job().attempt(), 1);
  EXPECT_EQ(steps_in_result(), 1);
  EXPECT_THAT(store.logs_after(id, 0, 100),
              Contains(testing::Property(&v1::LogLine::text, "rank 0 has met the others")));
  EXPECT_TRUE(eventually([&] { return a.keeps_nothing() && b.keeps_nothing(); }));
}

TEST_F(WorkerTest, AWorkerThatStopsHandsItsJobToAnotherWithNoStepLost) {
  RunningWorker& first = start_worker("a");
  submit("go on");
  ASSERT_TRUE(eventually([&] { return job().checkpoint_step() > 1; }));
  first.stop();
  EXPECT_EQ(job().state(), v1::JOB_STATE_QUEUED);
  int64_t last_step = 0;
  for (const v1::JobEvent& event : events()) {
    last_step = std::max(last_step, event.progress().step().step());
  }
  EXPECT_EQ(job().checkpoint_step(), last_step);

  start_worker("b");
  ASSERT_TRUE(reaches(v1::JOB_STATE_SUCCEEDED));
  EXPECT_EQ(steps_in_result(), last_step + 1);
  EXPECT_TRUE(setbacks().empty());
}

TEST_F(WorkerTest, ADeviceIsMeteredUntilItsJobIsCancelled) {
  const RunningWorker& running = start_worker("a");
  submit("go on");
  EXPECT_TRUE(
      eventually([&] { return coordinator.list_workers().workers(0).memory(0).used_bytes() > 0; }));
  EXPECT_EQ(running.worker().readings().at(0).tenant.job_id, id);
  coordinator.cancel(id);
  EXPECT_TRUE(eventually([&] { return running.keeps_nothing(); }));
  EXPECT_EQ(running.worker().readings().at(0).tenant.job_id, "");
}

TEST_F(WorkerTest, AFrozenRankIsNamedAndItsJobCarriesOnFromItsCheckpoint) {
  start_worker("a", 2, std::chrono::seconds(5));
  submit("freeze", 2);
  ASSERT_TRUE(reaches(v1::JOB_STATE_SUCCEEDED));
  EXPECT_THAT(setbacks().at(0).message(), testing::ContainsRegex("^rank 0 on .* is frozen"));
  EXPECT_EQ(steps_in_result(), 2);
}

TEST_F(WorkerTest, AFullDiskIsNoLoss) {
  start_worker("a");
  submit("fill the disk");
  ASSERT_TRUE(eventually([&] { return !setbacks().empty(); }));
  EXPECT_EQ(setbacks().front().kind(), v1::FAILURE_KIND_DOES_NOT_FIT);
  EXPECT_THAT(setbacks().front().message(), HasSubstr("No space"));
  EXPECT_EQ(store.find(id).value().setbacks().losses(), 0);
  // Its checkpoint has gone to the server, and left the disk to others.
  EXPECT_EQ(job().checkpoint_step(), 1);
}

TEST_F(WorkerTest, AFinishedModelThatTheServerRefusesIsKeptAndNotTrainedAgain) {
  start_worker("a");
  direct_uploads_fail = true;
  submit("finish");
  const bool was_refused_twice = eventually([&] { return setbacks().size() == 2; });
  direct_uploads_fail = false;
  ASSERT_TRUE(was_refused_twice);
  coordinator.pass_time(std::chrono::seconds(2));
  ASSERT_TRUE(reaches(v1::JOB_STATE_SUCCEEDED));
  EXPECT_EQ(steps_in_result(), 1);
}

TEST_F(WorkerTest, BadInputFailsAJobOnlyIfItsFilesAreStillAsTheyCame) {
  start_worker("a");
  submit("lose a file");
  ASSERT_TRUE(reaches(v1::JOB_STATE_SUCCEEDED));
  EXPECT_THAT(setbacks().at(0).message(), HasSubstr("train.tokens was removed or damaged"));
  submit("find bad input");
  ASSERT_TRUE(reaches(v1::JOB_STATE_FAILED));
  EXPECT_EQ(job().attempt(), 1);
}

TEST_F(WorkerTest, AMessageAloneDoesNotMakeADiskFull) {
  start_worker("a");
  submit("speak of a full disk");
  ASSERT_TRUE(eventually([&] { return !setbacks().empty(); }));
  EXPECT_EQ(setbacks().front().kind(), v1::FAILURE_KIND_SYSTEM);
  EXPECT_THAT(store.find(id).value().setbacks().small_disks(), testing::IsEmpty());
}

}  // namespace
}  // namespace berth
