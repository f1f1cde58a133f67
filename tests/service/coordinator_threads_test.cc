// The coordinator under real threads.

#include <future>
#include <latch>
#include <set>
#include <thread>

#include "tests/service/coordinator_fixture.h"

namespace berth {
namespace {

TEST_F(CoordinatorTest, StoppingEndsAWatch) {
  const std::string job = submit();
  auto watcher = std::async(std::launch::async, [&] { watch(job); });
  coordinator->stop();
  EXPECT_THROW(watcher.get(), Stopped);
}

TEST_F(CoordinatorTest, NewsEndsAWaitAtOnce) {
  options.lease = std::chrono::hours(1);
  options.longest_wait = std::chrono::minutes(1);
  restart();
  coordinator->register_worker(registration("a"), as_worker("a"));
  v1::HeartbeatRequest request;
  request.set_worker_id("a");
  auto beat = std::async(std::launch::async,
                         [&] { return coordinator->heartbeat(request, as_worker("a")); });
  const std::string job = submit();
  ASSERT_EQ(beat.wait_for(std::chrono::seconds(20)), std::future_status::ready);
  EXPECT_EQ(beat.get().assignments(0).attempt().job_id(), job);
  auto watcher = std::async(std::launch::async, [&] { return watch(job); });
  coordinator->cancel(job);
  EXPECT_EQ(watcher.wait_for(std::chrono::seconds(20)), std::future_status::ready);
}

TEST_F(CoordinatorTest, ASlowPlanHoldsNoLockAndIsDroppedIfItsJobIsCancelled) {
  std::latch planning(1);
  std::latch may_finish(1);
  options.planner = [&](const auto& job, auto devices, const v1::Plan* previous) {
    planning.count_down();
    may_finish.wait();
    return fake_plan(job, devices, previous);
  };
  restart();
  const std::string job = submit();
  std::jthread worker([&] { enrol("a"); });
  planning.wait();
  EXPECT_EQ(coordinator->list_workers().workers_size(), 1);
  std::jthread user([&] { coordinator->cancel(job); });
  while (state(job) != v1::JOB_STATE_CANCELLED) std::this_thread::yield();
  may_finish.count_down();
  user.join();
  worker.join();
  EXPECT_EQ(state(job), v1::JOB_STATE_CANCELLED);
  EXPECT_THAT(assigned("a"), testing::IsEmpty());
}

TEST_F(CoordinatorTest, OneUsersLongReadsLeaveATurnForOthers) {
  std::latch reading(1);
  std::latch may_finish(1);
  std::atomic<int> long_reads = 0;
  options.preparer = [&](const v1::PreparationOrder& order, const Abandoned& abandoned) {
    if (order.spec().data_parallel() > 1 && ++long_reads == 1) reading.count_down();
    if (order.spec().data_parallel() > 1) may_finish.wait();
    return fake_prepare(order, abandoned);
  };
  restart();
  std::vector<std::jthread> anns;
  for (int ranks = 2; ranks < 6; ++ranks) {
    anns.emplace_back([&, ranks] { offer(job_needing(ranks), "", {"ann"}); });
  }
  reading.wait();
  EXPECT_EQ(offer(job_needing(1), "", {"bob"}).job().owner(), "bob");
  EXPECT_EQ(long_reads, 1);
  may_finish.count_down();
}

// Twins submit the same keys while workers run, fail and lose jobs, and others are cancelled.
TEST_F(CoordinatorTest, EveryJobEndsExactlyOnceUnderConcurrency) {
  constexpr int kJobs = 12;
  options.longest_wait = Millis(20);
  restart();
  const auto work = [&](const std::stop_token& stop, const std::string& worker) {
    v1::HeartbeatRequest request;
    request.set_worker_id(worker);
    for (int round = 0; !stop.stop_requested(); ++round) {
      try {
        const v1::HeartbeatResponse response = coordinator->heartbeat(request, as_worker(worker));
        request.clear_held();
        for (const auto& held : response.assignments()) *request.add_held() = held.attempt();
        EXPECT_LE(response.assignments_size(), 1);
        if (response.assignments().empty() || response.assignments(0).ranks(0) != 0) continue;
        const v1::AttemptId& id = response.assignments(0).attempt();
        for (int step = 1; step <= 3; ++step) report_step(worker, id.job_id(), id.number(), step);
        // The clock stands still, so a second loss would back off for good.
        if (round % 3 == 0 && id.number() == 1) {
          report_failure(worker, id.job_id(), id.number(), ErrorKind::kPeerLost, "lost");
        } else {
          report_success(worker, id.job_id(), id.number());
        }
      } catch (const NotFound&) {
        continue;  // It was cancelled under us.
      }
    }
  };
  std::vector<std::jthread> threads;
  for (const char* worker : {"a", "b", "c"}) {
    coordinator->register_worker(registration(worker), as_worker(worker));
    threads.emplace_back(work, worker);
  }
  threads.emplace_back([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(Millis(5))) {
      coordinator->pass_time(Millis(0));
      coordinator->list_jobs({});
    }
  });
  const auto follow = [&](int index) {
    const std::string job = submit(1 + index % 3, "key" + std::to_string(index));
    if (index % 4 == 0) coordinator->cancel(job);
    return std::pair(job, watch(job));
  };
  std::vector<std::future<std::pair<std::string, std::vector<v1::JobEvent>>>> users(2 * kJobs);
  for (int i = 0; i < 2 * kJobs; ++i) users[i] = std::async(std::launch::async, follow, i / 2);

  std::set<std::string> ids;
  for (auto& user : users) {
    const auto [id, events] = user.get();
    ids.insert(id);
    const auto is_final = [](const v1::JobEvent& event) {
      return event.state_change().state() >= v1::JOB_STATE_SUCCEEDED;
    };
    EXPECT_EQ(std::count_if(events.begin(), events.end(), is_final), 1);
    EXPECT_EQ(events.back().state_change().state(), state(id));
    EXPECT_TRUE(std::is_sorted(events.begin(), events.end(), [](const auto& a, const auto& b) {
      return a.attempt() < b.attempt();
    }));
  }
  EXPECT_EQ(ids.size(), kJobs);
  const v1::ListWorkersResponse idle = coordinator->list_workers();
  for (const v1::WorkerStatus& worker : idle.workers()) EXPECT_EQ(worker.job_ids(0), "");
}

}  // namespace
}  // namespace berth
