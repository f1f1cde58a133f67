// Several users on one server: what each may read, and each one's part of the devices and the disk.

#include "common/disk.h"
#include "tests/service/coordinator_fixture.h"

namespace berth {
namespace {

class UsersTest : public CoordinatorTest {
 protected:
  std::string submit_as(const Caller& caller, const std::string& run_name = "", int priority = 0) {
    v1::JobSpec spec = job_needing(1);
    spec.set_run_name(run_name);
    spec.set_priority(priority);
    return offer(spec, "", caller).job().id();
  }
  bool may_download(const Caller& caller, const std::string& contents) const {
    try {
      coordinator->require_download(describe_artifact(contents).sha256(), caller);
      return true;
    } catch (const NotFound&) {
      return false;
    }
  }
  void share(const std::string& job, bool undo = false) {
    v1::ShareJobRequest request;
    request.set_job_id(job);
    request.set_undo(undo);
    coordinator->share(request, ann);
  }
  void finish_with(const std::string& job, const std::string& model) {
    v1::ReportAttemptRequest report = news("a", job, 1);
    *report.mutable_success()->add_outputs() = upload(model, "model", as_worker("a"));
    tell(report);
  }
  void limit_each_user_to(int64_t bytes) {
    options.user_disk_share =
        (bytes + 0.5) / static_cast<double>(fs::space(folder.path()).capacity);
    restart();
  }

  const Caller ann{"ann"};
  const Caller bob{"bob"};
};

TEST_F(UsersTest, SharingOpensAJobAndItsModelButNeverItsData) {
  enrol("a");
  const std::string job = submit_as(ann);
  finish_with(job, "weights");
  for (const bool shared : {false, true, false}) {
    share(job, /*undo=*/!shared);
    restart();
    EXPECT_EQ(may_download(bob, "weights"), shared);
    EXPECT_EQ(coordinator->list_jobs({}, bob).jobs_size(), shared ? 1 : 0);
    EXPECT_FALSE(may_download(bob, "rows") || may_download(bob, "rows!"));
    EXPECT_TRUE(may_download(ann, "weights") && may_download(ann, "rows"));
  }
  EXPECT_THAT([&] { coordinator->events_after(job, 0, bob); }, FailsWith(ErrorKind::kDenied, job));
  EXPECT_THAT([&] { coordinator->logs_after(job, 0, false, bob); },
              FailsWith(ErrorKind::kDenied, job));
}

TEST_F(UsersTest, AWatchEndsWhenTheJobIsNoLongerShared) {
  const std::string job = submit_as(ann);
  share(job);
  EXPECT_TRUE(coordinator->events_after(job, 0, bob));
  share(job, /*undo=*/true);
  EXPECT_THAT([&] { coordinator->events_after(job, 0, bob); }, FailsWith(ErrorKind::kDenied, job));
}

TEST_F(UsersTest, OnlyTheBytesThemselvesGiveAccessToAFile) {
  submit_as(ann);
  v1::SubmitJobRequest request;
  const v1::Artifact& file = *request.mutable_inputs()->mutable_train_file() =
      describe_artifact(rows);
  const auto send_other_bytes = [&] {
    coordinator->take_upload(file.sha256(), 4, bob, [](int64_t) { bad_input("wrong digest"); });
  };
  EXPECT_THROW(send_other_bytes(), Error);
  EXPECT_THAT([&] { coordinator->submit(request, [] { return false; }, bob); },
              FailsWith(ErrorKind::kBadInput, "has not been uploaded"));
  EXPECT_FALSE(may_download(bob, rows));
  upload(rows, "", bob);
  restart();
  EXPECT_TRUE(may_download(bob, rows));
}

TEST_F(UsersTest, AWorkerReadsAndSpeaksForItsOwnAttemptsAlone) {
  enrol("a");
  const std::string job = submit_as(ann);
  enrol("b");
  upload("secret", "", bob);
  for (int restarts = 0; restarts < 2; ++restarts) {
    EXPECT_TRUE(may_download(as_worker("a"), "rows!"));
    EXPECT_FALSE(may_download(as_worker("a"), "rows") || may_download(as_worker("b"), "rows!"));
    EXPECT_THAT([&] { coordinator->register_worker(registration("a"), as_worker("b")); },
                FailsWith(ErrorKind::kDenied, "another worker"));
    v1::ReportAttemptRequest report = news("a", job, 1);
    *report.mutable_success()->add_outputs() = describe_artifact("secret", "model");
    EXPECT_THAT([&] { coordinator->report(report, as_worker("b")); },
                FailsWith(ErrorKind::kDenied, "another worker"));
    EXPECT_THAT([&] { tell(report); }, FailsWith(ErrorKind::kBadInput, "not been uploaded"));
    restart();
  }
  enrol("b2", /*previous_id=*/"a");
  EXPECT_EQ(get(job).attempt(), 1);
  coordinator->cancel(job, ann);
  EXPECT_FALSE(may_download(as_worker("a"), "rows!"));
}

TEST_F(UsersTest, AJobIsFoundByItsNameOrTheStartOfItsIdAndOnesOwnComeFirst) {
  const std::string anns = submit_as(ann, "tagger");
  EXPECT_EQ(coordinator->get(anns.substr(0, 4), ann).id(), anns);
  for (const std::string& name : {anns.substr(0, 3), std::string(), std::string("tag%")}) {
    EXPECT_THROW(coordinator->get(name, ann), NotFound);
  }
  for (const std::string& name : {anns.substr(0, 8), std::string("tagger")}) {
    EXPECT_THROW(coordinator->get(name, bob), NotFound);
  }
  share(anns);
  EXPECT_EQ(coordinator->get("tagger", bob).id(), anns);
  const std::string bobs = submit_as(bob, "tagger");
  EXPECT_EQ(coordinator->cancel("tagger", bob).id(), bobs);
  EXPECT_THAT([&] { get("tagger"); }, FailsWith(ErrorKind::kBadInput, bobs + ", " + anns));

  const auto listed = [&](const auto& set) {
    v1::ListJobsRequest request;
    set(request);
    const v1::ListJobsResponse page = coordinator->list_jobs(request, bob);
    std::vector<std::string> ids;
    for (const v1::Job& job : page.jobs()) ids.push_back(job.id());
    return ids;
  };
  EXPECT_THAT(listed([](auto& request) { request.set_run_name("tagger"); }),
              ElementsAre(bobs, anns));
  EXPECT_THAT(listed([](auto& request) { request.set_owner("ann"); }), ElementsAre(anns));
  EXPECT_THAT(listed([](auto& request) { request.add_states(v1::JOB_STATE_CANCELLED); }),
              ElementsAre(bobs));
}

TEST_F(UsersTest, APriorityAboveZeroIsGrantedAndARetryKeepsToTheGrant) {
  EXPECT_THAT([&] { submit_as(ann, "", 1); }, FailsWith(ErrorKind::kDenied, "an admin can grant"));
  EXPECT_NO_THROW(submit_as(ann, "", -1));
  const Caller granted{.name = "ann", .max_priority = 5};
  EXPECT_THROW(submit_as(granted, "", 6), Error);
  v1::RetryJobRequest request;
  request.set_job_id(coordinator->cancel(submit_as(granted, "", 5), ann).id());
  EXPECT_EQ(coordinator->retry(request, ann).spec().priority(), 0);
}

TEST_F(UsersTest, TheUserWithTheLeastRecentUseGoesFirst) {
  enrol("a");
  const auto run_next_for = [&](Millis time) {
    const std::string job = assigned("a").at(0).attempt().job_id();
    pass(time);
    report_success("a", job, 1);
    return get(job).owner();
  };
  for (int i = 0; i < 4; ++i) submit_as(ann);
  const std::string anns_last = submit_as(ann);
  EXPECT_EQ(get(anns_last).queue_position(), 4);
  EXPECT_EQ(get(submit_as(bob)).queue_position(), 1);
  EXPECT_EQ(get(anns_last).queue_position(), 5);
  for (int i = 0; i < 3; ++i) submit_as(bob);
  std::vector<std::string> order = {run_next_for(std::chrono::seconds(150))};
  for (int i = 0; i < 5; ++i) order.push_back(run_next_for(std::chrono::seconds(60)));
  EXPECT_THAT(order, ElementsAre("ann", "bob", "bob", "bob", "ann", "bob"));
}

TEST_F(UsersTest, AJobThatWaitsForAnotherPoolCostsItsOwnerNoTurn) {
  v1::JobSpec elsewhere = job_needing(1);
  elsewhere.set_pool("absent");
  offer(elsewhere, "", bob);
  const std::string bobs = submit_as(bob);
  EXPECT_EQ(get(submit_as(ann)).queue_position(), 2);
  EXPECT_EQ(get(bobs).queue_position(), 1);
}

TEST_F(UsersTest, UsersTakeTurnsWhenManyDevicesComeFreeAtOnce) {
  for (const Caller& user : {ann, ann, ann, ann, bob, bob, bob, bob}) submit_as(user);
  v1::RegisterWorkerRequest request = registration("a");
  for (int i = 1; i < 4; ++i) *request.mutable_worker()->add_devices() = device_with(8);
  coordinator->register_worker(request, as_worker("a"));
  workers["a"] = {};
  std::vector<std::string> owners;
  for (const v1::Assignment& one : assigned("a"))
    owners.push_back(get(one.attempt().job_id()).owner());
  EXPECT_THAT(owners, UnorderedElementsAre("ann", "ann", "bob", "bob"));
}

TEST_F(UsersTest, OneUserCannotFillTheQueueOrTakeEveryWatchForAllOthers) {
  options.max_queued_jobs = 4;
  options.max_watchers = 2;
  restart();
  for (const Caller& user : {ann, ann, ann, ann, bob, bob}) submit_as(user);
  const std::vector seats = {coordinator->admit_watcher(ann), coordinator->admit_watcher(ann),
                             coordinator->admit_watcher(bob)};
  for (const Caller& user : {ann, bob}) {
    EXPECT_THAT([&] { submit_as(user); }, FailsWith(ErrorKind::kLimitReached, "queue is full"));
    EXPECT_THAT([&] { return coordinator->admit_watcher(user); },
                FailsWith(ErrorKind::kLimitReached, "watchers"));
  }
}

TEST_F(UsersTest, UploadsKeepToAUsersShareAndThoseOfARefusedJobGiveWay) {
  limit_each_user_to(100);
  enrol("a");
  pass(kTestLease);
  for (const char letter : {'x', 'y', 'z'}) {
    rows = std::string(40, letter);
    EXPECT_TRUE(offer(job_needing(1, 9), "", ann).has_refusal());
  }
  EXPECT_LE(bytes_in_folder(folder.path() / "files"), 100);
  upload(std::string(60, 'a'), "", ann);
  EXPECT_THAT([&] { upload(std::string(60, 'b'), "", ann); },
              FailsWith(ErrorKind::kDoesNotFit, "share is 100 B"));
  EXPECT_NO_THROW(upload(std::string(60, 'b'), "", bob));
}

TEST_F(UsersTest, AFileCountsOnceTowardsAShareForAsLongAsAnyJobUsesIt) {
  limit_each_user_to(100);
  const auto has_room_for_exactly = [&](int bytes) {
    const auto fits = [&](int size) {
      try {
        coordinator->take_upload(std::string(64, '0'), size, ann, [](int64_t) { throw Stopped(); });
      } catch (const std::exception& error) {
        return kind_of(error) != ErrorKind::kDoesNotFit;
      }
      return false;
    };
    return fits(bytes) && !fits(bytes + 1);
  };
  const std::vector<std::string> jobs = {submit_as(ann), submit_as(ann)};
  for (const std::string& job : jobs) {
    EXPECT_TRUE(has_room_for_exactly(91));  // Beside "rows" and "rows!".
    coordinator->cancel(job, ann);
    coordinator->delete_job(job, ann);
  }
  EXPECT_TRUE(has_room_for_exactly(100));
}

TEST_F(UsersTest, AResultIsNeverTurnedAwayButItsOwnersNextJobWaitsForRoom) {
  limit_each_user_to(100);
  enrol("a");
  const std::string first = submit_as(ann);
  const std::string second = submit_as(ann);
  finish_with(first, std::string(200, 'w'));
  EXPECT_THAT(get(second).wait_reason(), HasSubstr("share of the server's disk"));
  EXPECT_THAT([&] { submit_as(ann); }, FailsWith(ErrorKind::kDoesNotFit, "delete jobs"));
  coordinator->delete_job(first, ann);
  pass(Millis(1));
  EXPECT_EQ(state(second), v1::JOB_STATE_RUNNING);
}

}  // namespace
}  // namespace berth
