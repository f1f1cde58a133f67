// The coordinator as users see it: submitting, owning, listing, logs and limits.

#include "tests/service/coordinator_fixture.h"

namespace berth {
namespace {

TEST_F(CoordinatorTest, AJobWaitsForAWorkerRunsAndFreesItsDevice) {
  const std::string first = submit();
  const std::string second = submit();
  EXPECT_EQ(get(first).wait_reason(), "no worker is registered");
  enrol("a");
  EXPECT_THAT(get(second).wait_reason(), HasSubstr("busy"));
  const v1::Assignment assignment = assigned("a").at(0);
  EXPECT_EQ(assignment.attempt().job_id(), first);
  EXPECT_EQ(read_file(artifacts.path(assignment.token_files(0).sha256())), "rows!");

  report_step("a", first, 1, 1);
  report_step("a", first, 1, 1);
  report_success("a", first, 1);
  EXPECT_EQ(state(second), v1::JOB_STATE_RUNNING);
  // Queued, waiting, running, the step once, and succeeded.
  EXPECT_EQ(watch(first).size(), 5);
  EXPECT_EQ(watch(first, 3).front().progress().step().step(), 1);
}

TEST_F(CoordinatorTest, AKeyNamesOneJobEvenAfterARestart) {
  const std::string job = submit(1, "key");
  restart();
  EXPECT_EQ(submit(1, "key"), job);
  EXPECT_THAT([&] { submit(2, "key"); }, FailsWith(ErrorKind::kBadInput, job));
  EXPECT_NE(submit(), submit());
}

TEST_F(CoordinatorTest, UsersHaveTheirOwnKeysAndChangeOnlyTheirOwnJobs) {
  const Caller ann{"ann"};
  const Caller bob{"bob"};
  const v1::Job anns = offer(job_needing(1), "key", ann).job();
  const v1::Job bobs = offer(job_needing(2), "key", bob).job();
  EXPECT_EQ(anns.owner(), "ann");
  EXPECT_EQ(offer(job_needing(2), "key", bob).job().id(), bobs.id());

  EXPECT_THAT([&] { coordinator->cancel(anns.id(), bob); }, FailsWith(ErrorKind::kDenied, "owner"));
  EXPECT_THAT([&] { coordinator->delete_job(anns.id(), ann); },
              FailsWith(ErrorKind::kWrongState, "cancel it first"));
  EXPECT_EQ(coordinator->cancel(anns.id(), ann).state(), v1::JOB_STATE_CANCELLED);
  EXPECT_THAT([&] { coordinator->delete_job(anns.id(), bob); },
              FailsWith(ErrorKind::kDenied, "owner"));
  coordinator->cancel(bobs.id(), {"root", /*admin=*/true});
  coordinator->delete_job(bobs.id(), bob);
  EXPECT_THROW(get(bobs.id()), NotFound);
  EXPECT_THROW(watch(bobs.id()), NotFound);

  // The next job takes the deleted one's number, and nothing else of it.
  restart();
  const std::string next = submit();
  coordinator->cancel(next);
  EXPECT_EQ(watch(next).size(), 3);
}

TEST_F(CoordinatorTest, RefusesAtSubmissionWhatCouldNeverRun) {
  enrol("a");
  EXPECT_EQ(offer(job_needing(1, 9)).refusal().refusal(), "too small");
  EXPECT_THAT([&] { submit(2); }, FailsWith(ErrorKind::kBadInput, "data_parallel"));
  v1::SubmitJobRequest request;
  *request.mutable_inputs()->mutable_train_file() = describe_artifact("never sent");
  EXPECT_THAT([&] { coordinator->submit(request, [] { return false; }, kOperator); },
              FailsWith(ErrorKind::kBadInput, "not been uploaded"));
  EXPECT_TRUE(coordinator->list_jobs({}).jobs().empty());
}

TEST_F(CoordinatorTest, RefusesNothingWhileIdleWorkersMayStillReturnAfterARestart) {
  coordinator->cancel(submit());
  restart();
  enrol("a");
  const std::string pair = submit(2);
  enrol("b");
  EXPECT_EQ(state(pair), v1::JOB_STATE_RUNNING);
  pass(kTestLease);
  EXPECT_THAT([&] { submit(3); }, FailsWith(ErrorKind::kBadInput, "data_parallel"));
}

TEST_F(CoordinatorTest, AQueuedJobGetsOneLeaseForItsWorkersToRegister) {
  const std::string pair = submit(2);
  const std::string triple = submit(3);
  enrol("a");
  pass(kTestLease / 2);
  enrol("b");
  EXPECT_EQ(state(pair), v1::JOB_STATE_RUNNING);
  pass(kTestLease / 2);
  EXPECT_EQ(state(triple), v1::JOB_STATE_QUEUED);
  pass(kTestLease / 2);
  EXPECT_EQ(get(triple).failure().kind(), v1::FAILURE_KIND_DOES_NOT_FIT);
}

TEST_F(CoordinatorTest, AJobThatBreaksThePlannerHoldsNobodyUp) {
  options.planner = [](const auto& job, auto devices, const v1::Plan* previous) {
    if (job.job().data_parallel() == 2) throw std::out_of_range("a bug");
    return fake_plan(job, devices, previous);
  };
  restart();
  const std::string broken = submit(2);
  const std::string sound = submit();
  enrol("a");
  pass(kTestLease);
  EXPECT_EQ(get(broken).failure().message(), "a bug");
  EXPECT_EQ(state(sound), v1::JOB_STATE_RUNNING);
}

TEST_F(CoordinatorTest, ASweepIsPlannedOnceAndARepeatedJobIsReadOnce) {
  enrol("a");
  for (int seed = 0; seed < 16; ++seed) {
    v1::JobSpec spec = job_needing(1, 1 + seed % 2);
    spec.set_seed(seed % 8);
    offer(spec);
  }
  pass(2 * kTestLease);
  EXPECT_EQ(plans_made, 2);
  EXPECT_EQ(preparations, 8);
}

TEST_F(CoordinatorTest, ALogIsBoundedPrintableAndTakesABatchOnce) {
  enrol("a");
  const std::string job = submit();
  v1::ReportAttemptRequest report = news("a", job, 1);
  report.mutable_logs()->set_number(1);
  report.mutable_logs()->add_lines()->set_text("\x1b[2J");
  report.mutable_logs()->add_lines()->set_text(std::string(kMiB, 'x'));
  tell(report);
  tell(report);
  const auto text = [](auto matcher) { return testing::Property(&v1::LogLine::text, matcher); };
  EXPECT_THAT(read_log(job), ElementsAre(text("is queued"), text("starts attempt 1 on node-a"),
                                         text("\\x1b[2J"), text(testing::SizeIs(2 * kKiB))));
  EXPECT_FALSE(coordinator->logs_after(job, 4, /*follow=*/false));
  EXPECT_THAT(coordinator->logs_after(job, 4, /*follow=*/true),
              testing::Optional(testing::IsEmpty()));

  report.mutable_logs()->set_number(2);
  while (report.logs().lines_size() < kMaxLogLines) report.mutable_logs()->add_lines();
  tell(report);
  coordinator->cancel(job);
  const std::vector<v1::LogLine> log = read_log(job);
  ASSERT_EQ(log.size(), kMaxLogLines);
  EXPECT_EQ(log.front().sequence(), 6);
  EXPECT_EQ(log.back().text(), "is cancelled");
  EXPECT_FALSE(coordinator->logs_after(job, log.back().sequence(), /*follow=*/true));
}

TEST_F(CoordinatorTest, TurnsAwayWorkersAndWatchersBeyondTheLimits) {
  options.max_workers = 1;
  options.max_watchers = 1;
  restart();
  enrol("a");
  EXPECT_THAT([&] { enrol("b"); }, FailsWith(ErrorKind::kLimitReached, "1 workers"));
  EXPECT_NO_THROW(enrol("a2", /*previous_id=*/"a"));
  for (int round = 0; round < 2; ++round) {
    const auto seat = coordinator->admit_watcher();
    EXPECT_THAT([&] { return coordinator->admit_watcher(); },
                FailsWith(ErrorKind::kLimitReached, "1 watchers"));
  }
}

TEST_F(CoordinatorTest, TurnsAwayAnotherVersionAndAFullQueue) {
  EXPECT_THAT([&] { enrol("a", "", "0.0.1"); },
              FailsWith(ErrorKind::kWrongState, "node-a runs berth 0.0.1"));
  options.max_queued_jobs = 30;
  restart();
  std::vector<std::string> newest_first;
  for (int i = 0; i < 30; ++i) newest_first.insert(newest_first.begin(), submit());
  EXPECT_THAT([&] { submit(); }, FailsWith(ErrorKind::kLimitReached, "queue is full"));

  std::vector<std::string> listed;
  v1::ListJobsRequest request;
  request.set_page_size(7);
  do {
    const v1::ListJobsResponse page = coordinator->list_jobs(request);
    for (const v1::Job& job : page.jobs()) listed.push_back(job.id());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  EXPECT_EQ(listed, newest_first);
}

TEST_F(CoordinatorTest, ALongQueueIsScheduledByTheClock) {
  std::vector<std::string> jobs(200);
  for (std::string& job : jobs) job = submit();
  enrol("a");
  EXPECT_EQ(state(jobs.front()), v1::JOB_STATE_QUEUED);
  pass(Millis(1));
  EXPECT_EQ(state(jobs.front()), v1::JOB_STATE_RUNNING);
  EXPECT_EQ(get(jobs.back()).wait_reason(), "earlier jobs are waiting for devices");
}

TEST_F(CoordinatorTest, ALongQueueThatFitsNowhereIsRefusedAFewAtATime) {
  std::vector<std::string> jobs(200);
  for (std::string& job : jobs) job = submit(2);
  enrol("a");
  pass(kTestLease);
  EXPECT_EQ(state(jobs.front()), v1::JOB_STATE_FAILED);
  EXPECT_EQ(state(jobs.back()), v1::JOB_STATE_QUEUED);
  pass(Millis(1));
  EXPECT_EQ(state(jobs.back()), v1::JOB_STATE_FAILED);
}

}  // namespace
}  // namespace berth
