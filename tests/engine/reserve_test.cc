// What a plan holds back for NCCL.

#include <random>

#include "common/units.h"
#include "engine/plan/layout.h"
#include "tests/engine/jobs.h"

namespace berth {
namespace {

// As its own worker lists it, which knows of no other GPU.
v1::Device gpu_of_a_worker(const std::string& entry, int worker) {
  v1::Device device = devices_of(entry).front();
  device.set_node(fmt::format("pod{}", worker));
  return device;
}

v1::Plan plan_over_workers(const std::string& entry, int replicas, int shards) {
  v1::PreparedJob job = bert_base_job(/*length=*/512, /*batch_size=*/512);
  job.mutable_job()->set_data_parallel(replicas);
  job.mutable_job()->set_tensor_parallel(shards);
  job.mutable_job()->set_recompute(false);
  std::vector<v1::Device> devices(static_cast<size_t>(replicas) * shards);
  for (int i = 0; i < std::ssize(devices); ++i) devices[i] = gpu_of_a_worker(entry, i);
  return plan_job(job, devices);
}

TEST(Reserve, CountsEachCommunicatorOnWorkersOfOneGpu) {
  constexpr int64_t kT4Bytes = 14913 * kMiB;
  const std::tuple<int, int, int64_t> cases[] = {
      {1, 1, 1024}, {2, 1, 2048}, {1, 2, 2048}, {4, 1, 2048}, {2, 2, 3328}};
  for (const auto& [replicas, shards, mebibytes] : cases) {
    const v1::Plan plan = plan_over_workers("T4", replicas, shards);
    ASSERT_TRUE(plan.fits());
    for (const v1::DevicePlan& part : plan.devices()) {
      EXPECT_EQ(part.device().reserve_bytes(), mebibytes * kMiB);
      EXPECT_EQ(part.limit_bytes(), kT4Bytes - mebibytes * kMiB);
      // The job would take all that it was given, so the limit is what holds it.
      EXPECT_LE(part.planned_bytes(), part.limit_bytes());
      EXPECT_GT(part.planned_bytes(), part.limit_bytes() - 256 * kMiB);
    }
  }
}

TEST(Reserve, ACapOnTheArenaStandsWhileTheGpuHasRoomForNccl) {
  EXPECT_EQ(plan_over_workers("T4@8GiB", 2, 2).devices(0).limit_bytes(), 8 * kGiB);
  EXPECT_EQ(plan_over_workers("T4@12GiB", 2, 1).devices(0).limit_bytes(), 12 * kGiB);
  EXPECT_EQ(plan_over_workers("T4@12GiB", 2, 2).devices(0).limit_bytes(), (14913 - 3328) * kMiB);
}

TEST(Reserve, AJobThatUsesOneOfSeveralGpusHoldsNothingBackForNccl) {
  v1::PreparedJob job = bert_base_job();
  job.mutable_job()->set_max_devices(1);
  EXPECT_EQ(plan_on(job, "4xT4").devices(0).device().reserve_bytes(), kGiB);
}

TEST(Reserve, IsCountedOnceInAPlanThatIsResumed) {
  v1::PreparedJob job = bert_base_job();
  job.mutable_job()->set_data_parallel(2);
  const v1::Plan first = plan_on(job, "2xT4");
  const v1::Plan resumed = plan_resumed_job(job, devices_of("2xT4"), first);
  EXPECT_EQ(resumed.devices(0).DebugString(), first.devices(0).DebugString());
}

TEST(Reserve, RanksThatShareAGpuStayWithinItInAnyLayout) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 200; ++trial) {
    const auto free = static_cast<int64_t>(14 + random() % 20) * kGiB;
    const Machine machine{{.memory_bytes = 64 * kGiB, .cores = 4},
                          [&] { return FoundGpus{{{0, "Card", 80, 40 * kGiB, free}}}; },
                          tabled_rates,
                          "here",
                          nullptr};
    std::string text;
    for (int rank = 0; rank < 4; ++rank) {
      text += random() % 4 == 0 ? "cuda:0," : fmt::format("cuda:0@{}MiB,", 1024 + random() % 9000);
    }
    const Layout layout{.data_parallel = 2, .tensor_parallel = 1 + trial % 2};
    int64_t taken = 0;
    for (const v1::Device& listed : parse_devices(text, DeviceUse::kRun, machine).devices) {
      const v1::Device device = device_in(layout, listed);
      if (device.limit_bytes() > 0) taken += device.limit_bytes() + device.reserve_bytes();
    }
    ASSERT_LE(taken, free) << text;
    ASSERT_GT(taken, 0) << text;
  }
}

}  // namespace
}  // namespace berth
