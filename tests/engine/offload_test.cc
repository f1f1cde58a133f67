// An offloaded optimizer on the CUDA back end, over the host shim.

#include "engine/step/optim/offload.h"

#include <cuda_runtime.h>

#include <numeric>

#include "tests/engine/forwarding_backend.h"
#include "tests/engine/random_case.h"
#include "tests/engine/shim_ranks.h"
#include "tests/kernels/cuda_host.h"

namespace berth {
namespace {

// Every stream as late as it may be, or one kind of copy as early.
using Schedule = std::optional<cudaMemcpyKind>;
constexpr std::array<Schedule, 3> kSchedules = {std::nullopt, cudaMemcpyHostToDevice,
                                                cudaMemcpyDeviceToHost};

using Wait = std::pair<Lane, Lane>;

class ForgetfulBackend final : public ForwardingBackend {
 public:
  ForgetfulBackend() : ForwardingBackend(open_cuda_host_backend()) {}

  void order(Lane later, Lane earlier) override {
    if (forgets != Wait(later, earlier)) real_->order(later, earlier);
  }

  std::optional<Wait> forgets;
};

// Adds a vector to one in pinned memory, in parts. The op before still reads the parts' room.
bool adds_in_parts(const Schedule& schedule, std::optional<Wait> forgotten) {
  constexpr int64_t kParts = 7;
  constexpr int64_t kElements = 64;
  std::vector<float> values(kParts * kElements);
  std::iota(values.begin(), values.end(), 1.0F);

  ForgetfulBackend backend;
  Device device(backend, kMiB, kMiB);
  const Tensor pinned = device.host_arena().tensor(DType::kF32, 1, std::ssize(values));
  const Tensor term = device.arena().like(pinned);
  {
    const ArenaScope earlier(device.arena());
    const Tensor scratch = device.arena().like(pinned);
    device.upload(scratch, values.data());
    copy_to_host(device, pinned, scratch);
    device.wait();
    device.run(Copy{.out = term, .in = scratch});
  }
  std::vector<OffloadedPart> parts;
  for (int64_t part = kParts - 1; part >= 0; --part) {
    const auto add = [&, part](std::span<const Tensor> copies) {
      device.run(Copy{.out = copies[0],
                      .in = term.slice_cols(part * kElements, kElements),
                      .accumulate = true});
    };
    parts.push_back({{pinned.slice_cols(part * kElements, kElements)}, add});
  }
  shim_hasty_copies = schedule;
  backend.forgets = forgotten;
  update_in_parts(device, {.tensors = 1, .elements = kElements}, parts);
  backend.forgets.reset();
  shim_hasty_copies.reset();

  device.wait();
  return std::ranges::equal(std::span(pinned.as<float>(), values.size()), values, {}, {},
                            [](float x) { return 2 * x; });
}

TEST(UpdateInParts, IsRightWheneverItsCopiesAreMade) {
  for (const Schedule& schedule : kSchedules) EXPECT_TRUE(adds_in_parts(schedule, std::nullopt));
}

TEST(UpdateInParts, WouldBeCaughtWithoutAnyOneOfItsWaits) {
  for (const Wait& wait : {Wait(Lane::kUploads, Lane::kOps), Wait(Lane::kUploads, Lane::kDownloads),
                           Wait(Lane::kOps, Lane::kUploads), Wait(Lane::kDownloads, Lane::kOps),
                           Wait(Lane::kOps, Lane::kDownloads)}) {
    EXPECT_FALSE(std::ranges::all_of(
        kSchedules, [&](const Schedule& schedule) { return adds_in_parts(schedule, wait); }))
        << static_cast<int>(wait.first) << " for " << static_cast<int>(wait.second);
  }
}

TEST(PinnedMemory, IsRefusedWhereTheHostLacksIt) {
  const auto backend = open_cuda_host_backend();
  EXPECT_THAT([&] { backend->pin(int64_t{1} << 50); },
              testing::Throws<Error>(testing::AllOf(
                  testing::Property(&Error::kind, ErrorKind::kDoesNotFit),
                  testing::Property(&Error::what, testing::StartsWith(std::string(kCannotPin))))));
}

Observed run_scheduled(const RandomCase& random, const v1::Plan& plan, const Schedule& schedule) {
  return random.run(plan, [&](const RankTask& task, Rendezvous& rendezvous, const auto& progress) {
    shim_hasty_copies = schedule;
    const auto backend = open_cuda_host_backend();
    const auto ranks = connect_shim_ranks(task, *backend, rendezvous);
    return run_rank(task, *backend, *ranks, progress);
  });
}

struct Grid {
  int replicas = 1;
  int shards = 1;
  bool sharded = false;
};

// The first from that one on whose job is one for AdamW, suits the grid, and is wanted.
int seed_for(int seed, const Grid& grid, const std::function<bool(const ModelConfig&)>& is_wanted) {
  for (;; ++seed) {
    const v1::PreparedJob job = RandomCase(seed).job();
    const ModelConfig config = config_for_job(job);
    if (job.job().optim() == "adamw" && full_batch_rows(job) >= grid.replicas &&
        is_wanted(config) && std::ranges::count(tensor_parallel_degrees(config), grid.shards) > 0) {
      return seed;
    }
  }
}

// Bit for bit, and at exactly the planned peaks.
void expect_as_if_resident(int seed, const Grid& grid, const char* precision) {
  RandomCase random(seed);
  random.lengthen_rows();
  random.spec().set_precision(precision);
  random.spec().set_weight_decay(seed % 2 == 0 ? 0 : 0.1);  // Without it, words are passed over.
  random.pins().set_data_parallel(grid.replicas);
  random.pins().set_tensor_parallel(grid.shards);
  random.pins().set_shard_optimizer(grid.sharded);
  SCOPED_TRACE(random.job().ShortDebugString());
  const auto planned = [&](bool offloaded) {
    random.pins().set_offload_optimizer(offloaded);
    return plan_on(random.job(), "2xA100-40GB");
  };
  const Observed resident = run_scheduled(random, planned(false), std::nullopt);
  const v1::Plan plan = planned(true);
  const Observed offloaded = run_scheduled(random, plan, kSchedules[seed % kSchedules.size()]);

  EXPECT_TRUE(offloaded.weights_file == resident.weights_file);
  EXPECT_EQ(offloaded.validation_loss, resident.validation_loss);
  for (size_t i = 0; i < 2; ++i) {
    EXPECT_EQ(offloaded.steps.at(i).loss(), resident.steps.at(i).loss());
    EXPECT_EQ(offloaded.steps[i].grad_norm(), resident.steps[i].grad_norm());
  }
  EXPECT_TRUE(resident.host_peak_bytes.empty());
  for (int rank = 0; rank < plan.devices_size(); ++rank) {
    EXPECT_EQ(plan.devices(rank).optimizer_bytes(), 0);
    EXPECT_EQ(offloaded.peak_bytes.at(rank), plan.devices(rank).planned_bytes());
    EXPECT_EQ(offloaded.host_peak_bytes.at(rank), plan.devices(rank).host_bytes());
  }
}

bool trains_whole(const ModelConfig& config) { return list_parameters(config).frozen().empty(); }

TEST(OffloadedJobs, EqualResidentOnesInEachPrecisionAndLayout) {
  int seed = 0;
  for (const char* precision : {"bf16", "fp16", "fp32"}) {
    for (const Grid& grid : {Grid{}, Grid{2, 1}, Grid{2, 1, true}, Grid{1, 2}}) {
      expect_as_if_resident(seed = seed_for(seed + 1, grid, trains_whole), grid, precision);
    }
  }
}

// None may read a block's matrix in fp32.
TEST(OffloadedJobs, EqualResidentOnesInEveryFamily) {
  for (const Family* family : model_families()) {
    const auto is_wanted = [&](const ModelConfig& config) {
      return config.family == family && trains_whole(config);
    };
    expect_as_if_resident(seed_for(100, {}, is_wanted), {}, "bf16");
  }
}

TEST(OffloadedJobs, EqualResidentOnesWithFrozenLayersOrAdapters) {
  for (const bool adapted : {false, true}) {
    const auto is_wanted = [&](const ModelConfig& config) {
      return config.frozen.blocks > 0 && config.lora.has_value() == adapted;
    };
    for (const Grid& grid : {Grid{2, 1, true}, Grid{1, 2}}) {
      expect_as_if_resident(seed_for(grid.shards * 100, grid, is_wanted), grid, "bf16");
    }
  }
}

}  // namespace
}  // namespace berth
