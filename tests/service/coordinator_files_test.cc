// Checkpoints that the coordinator keeps, and the clean-up of artifacts.

#include "tests/service/coordinator_fixture.h"

namespace berth {
namespace {

TEST_F(CoordinatorTest, TheNewestTwoCheckpointsAreKeptAndHandedOut) {
  enrol("a");
  const std::string job = submit();
  const auto steps_offered = [&] {
    const v1::Assignment assignment = assigned("a").at(0);
    std::vector<int64_t> steps;
    for (const auto& checkpoint : assignment.checkpoints()) steps.push_back(checkpoint.step());
    return steps;
  };
  const std::string first = report_checkpoint("a", job, 1, 10);
  const std::string second = report_checkpoint("a", job, 1, 20);
  pass(kTestLease);
  EXPECT_TRUE(artifacts.has(first));
  report_checkpoint("a", job, 1, 30);
  pass(kTestLease);
  EXPECT_FALSE(artifacts.has(first));
  report_checkpoint("a", job, 1, 10);
  report_failure("a", job, 1, ErrorKind::kPeerLost, "lost");
  EXPECT_THROW(report_checkpoint("a", job, 1, 40), NotFound);
  EXPECT_THAT(steps_offered(), ElementsAre(30, 20));
  EXPECT_EQ(plans_resumed, 1);

  // The second attempt could not use step 30.
  report_checkpoint("a", job, 2, 25);
  EXPECT_THAT(steps_offered(), ElementsAre(25, 20));
  report_success("a", job, 2);
  pass(kTestLease);
  EXPECT_FALSE(artifacts.has(second));
}

TEST_F(CoordinatorTest, AWorkerIsToldWhichOfItsCheckpointsAreNoLongerNeeded) {
  enrol("a");
  const std::string job = submit();
  v1::HeartbeatRequest request;
  request.set_worker_id("a");
  request.add_kept_jobs(job);
  request.add_kept_jobs("unknown");
  EXPECT_THAT(coordinator->heartbeat(request, as_worker("a")).ended_jobs(), ElementsAre("unknown"));
  coordinator->cancel(job);
  EXPECT_THAT(coordinator->heartbeat(request, as_worker("a")).ended_jobs(),
              ElementsAre(job, "unknown"));
}

TEST_F(CoordinatorTest, NoNameLeadsOutOfItsFolderAndNoFileMayBeMissing) {
  enrol("a");
  const std::string job = submit();
  std::vector<v1::Artifact> bad;
  for (const char* name : {"../x", "/x", "a/../../x", "a/b/c/d", "", ".hidden"}) {
    bad.push_back(upload("contents", name, as_worker("a")));
  }
  bad.emplace_back(upload("contents", "fine", as_worker("a"))).set_sha256("../jobs.sqlite");
  bad.emplace_back(upload("contents", "fine", as_worker("a"))).set_sha256(std::string(64, '0'));
  bad.emplace_back(upload("contents", "fine", as_worker("a"))).set_size_bytes(1);
  for (const v1::Artifact& file : bad) {
    SCOPED_TRACE(file.DebugString());
    v1::ReportAttemptRequest report = news("a", job, 1);
    report.mutable_checkpoint()->set_step(1);
    *report.mutable_checkpoint()->add_files() = file;
    EXPECT_THAT([&] { tell(report); }, FailsWith(ErrorKind::kBadInput, ""));
    *report.mutable_success()->add_outputs() = file;
    EXPECT_THAT([&] { tell(report); }, FailsWith(ErrorKind::kBadInput, ""));
    v1::SubmitJobRequest request;
    *request.mutable_inputs()->mutable_train_file() = upload(rows);
    *request.mutable_inputs()->add_model_files() = file;
    EXPECT_THAT([&] { coordinator->submit(request, [] { return false; }, kOperator); },
                FailsWith(ErrorKind::kBadInput, ""));
  }
  EXPECT_EQ(state(job), v1::JOB_STATE_RUNNING);
  EXPECT_EQ(get(job).checkpoint_step(), 0);
}

TEST_F(CoordinatorTest, AFileThatNoJobUsesGoesAGracePeriodAfterItWasLastWanted) {
  submit();
  const std::string uploaded = upload("uploaded").sha256();
  v1::HasArtifactsRequest question;
  question.add_sha256(upload("asked about").sha256());
  const std::string stray = put_artifact(artifacts, "nobody's").sha256();
  restart();
  pass(options.artifact_grace / 2);
  EXPECT_FALSE(artifacts.has(stray));
  EXPECT_THAT(coordinator->has_artifacts(question).missing(), testing::IsEmpty());
  EXPECT_EQ(artifacts.digests().size(), 4);
  pass(options.artifact_grace * 3 / 4);
  EXPECT_FALSE(artifacts.has(uploaded));
  EXPECT_TRUE(artifacts.has(question.sha256(0)));
  pass(options.artifact_grace / 2);
  EXPECT_EQ(coordinator->has_artifacts(question).missing_size(), 1);
  EXPECT_EQ(artifacts.digests().size(), 2);  // The job's rows and tokens.
  EXPECT_THAT(store->uploads(), testing::IsEmpty());
}

TEST_F(CoordinatorTest, DeletingAJobRemovesWhatNobodyElseUsesOrIsAboutTo) {
  const auto remove = [&](const std::string& job) {
    coordinator->cancel(job);
    coordinator->delete_job(job, {});
    pass(kTestLease);
  };
  const std::string first = submit();
  restart();
  upload(rows);  // However often it is asked for, one use settles that.
  const std::string second = submit();
  remove(first);
  EXPECT_EQ(artifacts.digests().size(), 2);

  v1::SubmitJobRequest request;
  *request.mutable_spec() = job_needing(1);
  *request.mutable_inputs()->mutable_train_file() = upload(rows);
  remove(second);
  EXPECT_EQ(artifacts.digests().size(), 1);
  const std::string third = coordinator->submit(request, [] { return false; }).job().id();
  EXPECT_EQ(artifacts.digests().size(), 2);  // The tokens were made again.
  remove(third);
  EXPECT_THAT(artifacts.digests(), testing::IsEmpty());
}

TEST_F(CoordinatorTest, WhatAnAttemptUploadsAndNeverReportsGoesWithItEvenAcrossARestart) {
  enrol("a");
  const std::string job = submit();
  const std::string before = upload("cut short", "", as_worker("a")).sha256();
  restart();
  pass(kTestLease / 2);
  const std::string after = upload("cut short again", "", as_worker("a")).sha256();
  const v1::Artifact kept = upload("weights", "model.safetensors", as_worker("a"));
  v1::ReportAttemptRequest report = news("a", job, 1);
  *report.mutable_success()->add_outputs() = kept;
  tell(report);
  pass(Millis(1));
  EXPECT_TRUE(artifacts.has(kept.sha256()));
  EXPECT_FALSE(artifacts.has(before) || artifacts.has(after));
  EXPECT_THROW(upload("too late", "", as_worker("a")), NotFound);
}

TEST_F(CoordinatorTest, AJobThatEndsEarlyKeepsItsNewestCheckpointForAModelAndARetry) {
  enrol("a");
  const std::string job = submit();
  const std::string older = report_checkpoint("a", job, 1, 10);
  const std::string newest = report_checkpoint("a", job, 1, 20);
  v1::RetryJobRequest request;
  request.set_job_id(job);
  request.set_idempotency_key("key");
  EXPECT_THAT([&] { coordinator->retry(request); }, FailsWith(ErrorKind::kWrongState, "not ended"));
  coordinator->cancel(job);
  restart();
  pass(kTestLease);
  EXPECT_FALSE(artifacts.has(older));
  const auto named = [](const char* name) { return testing::Property(&v1::Artifact::name, name); };
  EXPECT_THAT(get(job).checkpoint_model(),
              ElementsAre(named("config.json"), named("model.safetensors")));
  EXPECT_EQ(get(job).checkpoint_model(1).sha256(), newest);

  const v1::Job second = coordinator->retry(request);
  EXPECT_EQ(coordinator->retry(request).id(), second.id());
  EXPECT_EQ(second.retry_of(), job);
  EXPECT_EQ(state(job), v1::JOB_STATE_CANCELLED);
  coordinator->delete_job(job, {});
  pass(kTestLease);
  EXPECT_EQ(assigned("a").at(0).checkpoints(0).files(0).sha256(), newest);
  EXPECT_TRUE(artifacts.has(newest));
  report_success("a", second.id(), 1);
  request.set_job_id(second.id());
  request.clear_idempotency_key();
  EXPECT_THAT([&] { coordinator->retry(request); }, FailsWith(ErrorKind::kWrongState, "succeeded"));
}

}  // namespace
}  // namespace berth
