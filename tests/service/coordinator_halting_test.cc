// Preemption, draining and leaving, which all ask a job to checkpoint and halt.

#include "tests/service/coordinator_fixture.h"

namespace berth {
namespace {

v1::JobSpec job_of_priority(int priority) {
  v1::JobSpec spec = job_needing(1);
  spec.set_priority(priority);
  return spec;
}

TEST_F(CoordinatorTest, APreemptedJobCheckpointsFirstAndResumesAtNoCost) {
  enrol("a");
  const std::string victim = submit();
  for (int attempt = 1; attempt <= 2 * kLossesToSetAside; ++attempt) {
    const std::string urgent = offer(job_of_priority(1)).job().id();
    restart();
    pass(kTestLease);
    EXPECT_TRUE(assigned("a").at(0).halt());
    EXPECT_THAT(get(urgent).wait_reason(), HasSubstr("leaving the devices"));
    report_checkpoint("a", victim, attempt, 5);
    report_halted("a", victim, attempt);
    EXPECT_EQ(get(victim).step(), 5);
    report_success("a", urgent, 1);
    const v1::Assignment resumed = assigned("a").at(0);
    EXPECT_FALSE(resumed.halt());
    EXPECT_EQ(resumed.checkpoints(0).step(), 5);
  }
  const auto is_a_halt = [](const v1::LogLine& line) {
    return line.text() == "is to checkpoint and halt: a job of priority 1 needs its devices";
  };
  EXPECT_EQ(std::ranges::count_if(read_log(victim), is_a_halt), 2 * kLossesToSetAside);
}

TEST_F(CoordinatorTest, AJobThatWillNotHaltIsEndedAnyway) {
  enrol("a");
  const std::string victim = submit();
  const std::string urgent = offer(job_of_priority(1)).job().id();
  pass(options.halt_timeout - kTestLease);
  report_step("a", victim, 1, 1);
  EXPECT_EQ(state(urgent), v1::JOB_STATE_QUEUED);
  pass(kTestLease);
  EXPECT_EQ(state(urgent), v1::JOB_STATE_RUNNING);
  EXPECT_EQ(state(victim), v1::JOB_STATE_QUEUED);
}

TEST_F(CoordinatorTest, ADrainOutlastsRestartsOfTheCoordinatorAndOfTheWorker) {
  enrol("a");
  const std::string job = submit();
  v1::DrainWorkerRequest request;
  request.set_worker("nobody");
  EXPECT_THROW(coordinator->drain(request), NotFound);
  request.set_worker("node-a");
  EXPECT_TRUE(coordinator->drain(request).workers(0).draining());
  EXPECT_TRUE(assigned("a").at(0).halt());
  report_halted("a", job, 1);

  restart();
  enrol("b", /*previous_id=*/"a");
  EXPECT_EQ(get(job).wait_reason(), "every worker is draining or not ready");
  request.set_worker("b");
  request.set_undo(true);
  EXPECT_FALSE(coordinator->drain(request).workers(0).draining());
  EXPECT_EQ(state(job), v1::JOB_STATE_RUNNING);
}

TEST_F(CoordinatorTest, AWorkerMayLeaveWhileRankZeroIsStillUploading) {
  enrol("a");
  enrol("b");
  const std::string job = submit(2);
  ASSERT_EQ(assigned("b").at(0).ranks(0), 0);
  workers.at("a").leaving = true;
  settle();
  EXPECT_TRUE(assigned("b").at(0).halt());
  workers.erase("a");
  coordinator->deregister_worker("a", as_worker("a"));
  report_checkpoint("b", job, 1, 9);
  report_halted("b", job, 1);
  EXPECT_EQ(state(job), v1::JOB_STATE_QUEUED);
  EXPECT_EQ(get(job).checkpoint_step(), 9);
}

}  // namespace
}  // namespace berth
