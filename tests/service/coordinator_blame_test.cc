// Whose doing a lost attempt is: what is held against a job, and what against a worker.

#include "tests/service/coordinator_fixture.h"

namespace berth {
namespace {

class BlameTest : public CoordinatorTest {
 protected:
  // Waits for the job to run, and returns the id of its worker.
  std::string await_start(const std::string& job) {
    for (int i = 0; i < 1000 && state(job) == v1::JOB_STATE_QUEUED; ++i) pass(kTestLease / 2);
    EXPECT_EQ(state(job), v1::JOB_STATE_RUNNING);
    return get(job).workers(0).substr(std::string("node-").size());
  }
  void end_rank(const std::string& job, v1::Symptom symptom = v1::SYMPTOM_UNSPECIFIED) {
    const std::string worker = await_start(job);
    const int attempt = get(job).attempt();
    report_failure(worker, job, attempt, ErrorKind::kPeerLost, fmt::format("end {}", attempt),
                   symptom);
  }
  void finish(const std::string& job) {
    const std::string worker = await_start(job);
    report_success(worker, job, get(job).attempt());
  }
  // Has each worker finish a job, ahead of any that waits. None may be running.
  void prove_all() {
    v1::JobSpec spec = job_needing(std::ssize(workers));
    spec.set_priority(1);
    const std::string job = offer(spec).job().id();
    for (const auto& [id, worker] : workers) {
      for (const v1::Assignment& held : std::vector(worker.held)) {
        if (held.halt()) report_halted(id, held.attempt().job_id(), held.attempt().number());
      }
    }
    finish(job);
  }
  std::string why_set_aside(const std::string& id) const {
    const v1::ListWorkersResponse listed = coordinator->list_workers();
    for (const v1::WorkerStatus& status : listed.workers()) {
      if (status.worker().id() == id) return status.set_aside_reason();
    }
    return "not there";
  }
};

TEST_F(BlameTest, NoRunOfLostWorkersFailsAJob) {
  const std::string job = submit();
  for (int outage = 0; outage < 20; ++outage) {
    for (const char* machine : {"a", "b", "c"}) enrol(machine + std::to_string(outage));
    const std::string first = await_start(job);
    report_step(first, job, get(job).attempt(), 7);
    workers.erase(first);
    while (!workers.empty()) {
      pass(kTestLease / 8);
      workers.erase(workers.begin());
    }
    pass(2 * kTestLease);
    ASSERT_EQ(state(job), v1::JOB_STATE_QUEUED);
    EXPECT_EQ(get(job).step(), 0);
  }
  enrol("d");
  finish(job);
}

TEST_F(BlameTest, RetriesBackOffOnTheOnlyMachine) {
  enrol("a");
  const std::string job = submit();
  std::vector<int64_t> pauses;  // In sixteenths of a lease.
  for (int attempt = 1; attempt <= 11; ++attempt) {
    report_failure("a", job, attempt, ErrorKind::kSystem, "I/O error");
    for (pauses.push_back(0); state(job) == v1::JOB_STATE_QUEUED; ++pauses.back()) {
      ASSERT_THAT(get(job).wait_reason(), HasSubstr("again shortly"));
      pass(kTestLease / 16);
    }
  }
  EXPECT_THAT(pauses, ElementsAre(0, 1, 2, 4, 8, 16, 32, 64, 128, 128, 128));
}

TEST_F(BlameTest, AJobMovesToAFreeWorkerAfterAnyLossButWaitsForABusyOneOnlyAfterTwo) {
  enrol("a");
  enrol("b");
  const std::string job = submit();
  const std::string first = await_start(job);
  end_rank(job);
  const std::string second = await_start(job);
  EXPECT_NE(second, first);

  const std::string other = submit();
  end_rank(other);
  EXPECT_EQ(get(other).attempt(), 2);
  end_rank(other);
  pass(2 * kTestLease);
  EXPECT_EQ(state(other), v1::JOB_STATE_QUEUED);
  finish(job);
  EXPECT_EQ(await_start(other), second);
}

TEST_F(BlameTest, AWorkerThatKeepsLosingRestsAndComesBackWhenAJobGoesWell) {
  enrol("a");
  const std::vector<std::string> jobs = {submit(), submit(), submit()};
  const auto lose_what_runs = [&] {
    end_rank(assigned("a").at(0).attempt().job_id(), v1::SYMPTOM_CRASH);
  };
  for (int loss = 0; loss < kLossesToSetAside; ++loss) {
    EXPECT_EQ(why_set_aside("a"), "");
    lose_what_runs();
  }
  for (const int leases : {1, 2, 4, 8, 16, 16}) {
    pass(leases * kTestLease - Millis(1));
    EXPECT_THAT(why_set_aside("a"), HasSubstr("is tried again in 1 s"));
    EXPECT_THAT(assigned("a"), testing::IsEmpty());
    pass(Millis(1));
    EXPECT_THAT(why_set_aside("a"), HasSubstr("one job at a time"));
    lose_what_runs();
  }
  enrol("a2", /*previous_id=*/"a");
  EXPECT_THAT(why_set_aside("a2"), HasSubstr("lost 9 attempts"));
  for (const std::string& job : jobs) finish(job);
  EXPECT_EQ(why_set_aside("a2"), "");
}

TEST_F(BlameTest, OneUsersLossesRestAWorkerForThatUserAlone) {
  enrol("a");
  const auto lose_what_runs = [&] { end_rank(assigned("a").at(0).attempt().job_id()); };
  for (int i = 0; i < 5; ++i) offer(job_needing(1), "", {"ann"});
  for (int loss = 0; loss < kLossesToSetAside; ++loss) lose_what_runs();
  EXPECT_THAT(assigned("a"), testing::IsEmpty());
  const std::string bobs = offer(job_needing(1), "", {"bob"}).job().id();
  ASSERT_EQ(state(bobs), v1::JOB_STATE_RUNNING);
  lose_what_runs();
  EXPECT_EQ(offer(job_needing(1), "", {"cyd"}).job().state(), v1::JOB_STATE_QUEUED);
}

TEST_F(BlameTest, AJobGoesBackForItsFinishedModelUnlessTheWorkerFailedAtTheEnd) {
  options.planner = [](const auto& job, auto devices, const v1::Plan* previous) {
    v1::Plan plan = fake_plan(job, devices.first(1), previous);
    plan.set_steps(9);
    return plan;
  };
  restart();
  enrol("b");
  const std::string job = submit();
  report_step("b", job, 1, 9);
  enrol("b2", /*previous_id=*/"b");
  enrol("a");
  EXPECT_EQ(await_start(job), "b2");
  report_step("b2", job, 2, 9);
  report_failure("b2", job, 2, ErrorKind::kSystem, "cannot keep the model");
  EXPECT_EQ(await_start(job), "a");
}

TEST_F(BlameTest, AWorkerOnTrialIsChosenThoughASoundOneIsFreeAndAnAdminMayPardonIt) {
  for (const auto& [bad, sound] : {std::pair("a", "b"), std::pair("d", "c")}) {
    workers.clear();
    pass(kTestLease);
    enrol(bad);
    const std::string job = submit();
    for (int loss = 0; loss < kLossesToSetAside; ++loss) end_rank(job);
    enrol(sound);
    EXPECT_EQ(await_start(job), sound);
    finish(job);
    const std::string next = submit();
    EXPECT_EQ(await_start(next), bad);
    coordinator->cancel(next);
    EXPECT_NE(why_set_aside(bad), "");
    v1::DrainWorkerRequest request;
    request.set_worker(bad);
    request.set_undo(true);
    coordinator->drain(request);
    EXPECT_EQ(why_set_aside(bad), "");
  }
}

TEST_F(BlameTest, AJobThatCrashesWhereOthersSucceedFailsWithItsFirstCause) {
  enrol("a");
  const std::string job = submit();
  for (int crash = 0; crash < 20; ++crash) end_rank(job, v1::SYMPTOM_CRASH);
  for (int crash = 0; crash < kMaxOwnCrashes; ++crash) {
    ASSERT_FALSE(has_ended(get(job)));
    // Its losses alone never keep another job waiting.
    const std::string other = submit();
    ASSERT_EQ(state(other), v1::JOB_STATE_RUNNING);
    finish(other);
    end_rank(job, v1::SYMPTOM_CRASH);
  }
  EXPECT_EQ(get(job).failure().message(),
            "end 21; giving up after 23 attempts; in the last, end 23");
}

TEST_F(BlameTest, AJobThatCrashesAtOneStepFailsAndOnlyALaterCheckpointClearsItsRecord) {
  enrol("a");
  const std::string job = submit();
  for (const int step : {10, 20, 30, 40, 50, 50, 40}) {
    await_start(job);
    report_checkpoint("a", job, get(job).attempt(), step);
    report_step("a", job, get(job).attempt(), 57);
    end_rank(job, v1::SYMPTOM_CRASH);
  }
  EXPECT_EQ(get(job).failure().message(), "end 5; giving up after 3 attempts; in the last, end 7");
  EXPECT_EQ(get(job).checkpoint_step(), 40);
}

TEST_F(BlameTest, KillsFailAJobOnlyOnSeveralWorkersThatDoWellWithOthers) {
  enrol("a");
  const std::string job = submit();
  for (int kill = 0; kill < 2 * kMaxOwnDeaths; ++kill) {
    prove_all();
    end_rank(job);
    ASSERT_FALSE(has_ended(get(job)));
    // It is the same machine under a new id.
    if (kill == 0) enrol("a2", /*previous_id=*/"a");
  }
  enrol("b");
  prove_all();
  end_rank(job);
  EXPECT_EQ(state(job), v1::JOB_STATE_FAILED);
}

}  // namespace
}  // namespace berth
