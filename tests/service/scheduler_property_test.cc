// Scheduling on random clusters, against plain counting.

#include <map>
#include <random>
#include <set>

#include "coordinator/shortage.h"
#include "tests/service/clusters.h"

namespace berth {
namespace {

TEST(Shortage, LoweredLimitsFitThePoolAndTouchOnlyItsFreeDevices) {
  int lowered = 0;
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    Cluster cluster;
    for (const char* worker : {"a", "a", "a", "b", "b", "far"}) {
      v1::Device device = device_with(100 + below(900), below(5) == 0 ? "cuda" : "cpu");
      device.set_reserve_bytes(10);
      device.set_node(std::string_view(worker) == "far" ? "there" : "here");
      const size_t added = add_device(cluster, worker, device);
      if (below(4) == 0) add_job(cluster, {added});
    }
    v1::Shortage shortage;
    v1::MemoryPool& pool = *shortage.add_pools();
    pool.set_device("cpu");
    pool.set_free_bytes(60 + below(2000));
    pool.set_whole_node(below(2) == 0);
    lower_limits(cluster, "a", shortage);

    int64_t promised = 0;
    bool any_lowered = false;
    for (const ClusterDevice& entry : cluster.devices) {
      const std::string& worker = entry.worker().id();
      if (entry.holder >= 0 || entry.device().kind() != "cpu" || worker == "far" ||
          (worker == "b" && !pool.whole_node())) {
        ASSERT_FALSE(entry.lowered_room);
        continue;
      }
      ASSERT_LE(entry.limit_now(), entry.device().limit_bytes());
      promised += entry.limit_now() + entry.device().reserve_bytes();
      any_lowered |= entry.lowered_room.has_value();
    }
    ASSERT_LE(promised, pool.free_bytes());
    ASSERT_GE(promised, any_lowered ? pool.free_bytes() * 9 / 10 : 0);
    lowered += any_lowered ? 1 : 0;
  }
  EXPECT_GT(lowered, 100);
}

// Counts devices directly, with no planner.
bool has_room(const Cluster& cluster, const v1::JobSpec& job, const auto& is_available) {
  std::map<std::string, int> usable;
  for (const ClusterDevice& entry : cluster.devices) {
    if (entry.device().limit_bytes() >= job.micro_batch_tokens() && is_available(entry)) {
      ++usable[entry.device().kind()];
    }
  }
  return std::max(usable["cpu"], usable["cuda"]) >= job.data_parallel();
}

// A device is busy one time in `busy_one_in`, with a job of priority 0 to 2 that may have others.
Cluster random_cluster(std::mt19937& random, int busy_one_in) {
  Cluster cluster;
  for (int count = 1 + random() % 10; count > 0; --count) {
    const std::string worker(1, static_cast<char>('a' + random() % 3));
    const int bytes = 1 + random() % 5;
    const size_t added =
        add_device(cluster, worker, device_with(bytes, random() % 3 ? "cpu" : "cuda"));
    if (random() % busy_one_in != 0) continue;
    if (cluster.running.empty() || random() % 3 != 0) {
      add_job(cluster, {added}, random() % 3);
    } else {
      cluster.devices[added].state = DeviceState::kBusy;
      cluster.devices[added].holder = random() % cluster.running.size();
    }
  }
  return cluster;
}

v1::JobSpec random_job(std::mt19937& random) {
  const int ranks = 1 + random() % 3;
  return job_needing(ranks, 1 + random() % 4);
}

TEST(Scheduler, StartsEveryJobForWhichThereIsRoomAndNoDeviceTwice) {
  int counts[std::variant_size_v<Decision>] = {};
  for (int seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Cluster cluster = random_cluster(random, 4);
    std::map<std::string, v1::Device> free;
    for (const ClusterDevice& entry : cluster.devices) {
      if (entry.holder < 0) free[slot_name(entry)] = entry.device();
    }
    const auto is_free = [&](const ClusterDevice& entry) {
      return free.contains(slot_name(entry));
    };
    std::vector<v1::JobSpec> queue(1 + random() % 6);
    for (v1::JobSpec& job : queue) job = random_job(random);

    const Decisions decisions = decide(cluster, queue);
    ASSERT_EQ(decisions.queue.size(), queue.size());
    ASSERT_TRUE(decisions.halts.empty());
    for (size_t i = 0; i < queue.size(); ++i) {
      const Decision& decision = decisions.queue[i];
      ++counts[decision.index()];
      const auto* start = std::get_if<Start>(&decision);
      ASSERT_EQ(start != nullptr, has_room(cluster, queue[i], is_free));
      ASSERT_EQ(std::holds_alternative<Refuse>(decision),
                !has_room(cluster, queue[i], [](const ClusterDevice&) { return true; }));
      if (start == nullptr) continue;
      ASSERT_EQ(std::ssize(start->slots), queue[i].data_parallel());
      for (const v1::Slot& slot : start->slots) {
        const auto taken = free.extract(slot_name(slot));
        ASSERT_TRUE(taken);
        ASSERT_GE(taken.mapped().limit_bytes(), queue[i].micro_batch_tokens());
        ASSERT_EQ(taken.mapped().kind(), start->plan.devices(0).device().kind());
      }
    }
  }
  EXPECT_THAT(counts, testing::Each(testing::Gt(100)));
}

TEST(Scheduler, HaltsLesserJobsOnlyIfThatMakesRoomAndEachOfThemIsNeeded) {
  int preemptions = 0;
  for (int seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Cluster cluster = random_cluster(random, 1 + seed % 2);
    v1::JobSpec job = random_job(random);
    job.set_priority(2);
    const auto has_room_without = [&](const std::set<int>& gone) {
      return has_room(cluster, job, [&](const ClusterDevice& entry) {
        return entry.holder < 0 || gone.contains(entry.holder);
      });
    };
    std::set<int> lesser;
    for (int i = 0; i < std::ssize(cluster.running); ++i) {
      if (cluster.running[i].priority < job.priority()) lesser.insert(i);
    }

    std::set<int> victims;
    for (const Halt& halt : decide(cluster, {job}).halts) {
      ASSERT_TRUE(lesser.contains(halt.running) && victims.insert(halt.running).second);
    }
    ASSERT_EQ(has_room_without(victims), has_room_without(lesser));
    for (const int spared : victims) {
      std::set<int> others = victims;
      others.erase(spared);
      ASSERT_FALSE(has_room_without(others));
    }
    ASSERT_TRUE(victims.empty() || has_room_without(victims));
    preemptions += victims.empty() ? 0 : 1;
  }
  EXPECT_GT(preemptions, 100);
}

}  // namespace
}  // namespace berth
