// Random jobs on the CUDA back end's own host code, kernels and communicator, over the host shim.

#include "engine/devices/catalogue.h"
#include "engine/plan/dry_run.h"
#include "tests/engine/random_case.h"
#include "tests/engine/shim_ranks.h"
#include "tests/kernels/cuda_host.h"
#include "tests/kernels/shim/cudnn.h"
#include "tests/kernels/shim/ptx.h"
#include "tests/kernels/shim/streams.h"

namespace berth {
namespace {

// The case's pins, on as many GPUs as it has devices.
v1::Plan plan_on_gpus(const RandomCase& random, size_t gpus, const char* path_off = nullptr) {
  std::vector<v1::Device> devices = devices_of(fmt::format("{}xA100-40GB", gpus));
  for (v1::Device& device : devices) {
    if (path_off != nullptr) device.add_paths_off(path_off);
  }
  return plan_job(random.job(), devices);
}

// `counts` gets the first rank's.
Observed run_on_shim(const RandomCase& random, const v1::Plan& plan, test::ShimCounts& counts) {
  return random.run(plan, [&](const RankTask& task, Rendezvous& rendezvous, const auto& progress) {
    const DeviceTraits traits = traits_of(plan.devices(task.rank).device());
    const auto backend = open_cuda_host_backend(traits.compute_capability, traits.paths);
    const auto ranks = connect_shim_ranks(task, *backend, rendezvous);
    const RunEnd end = run_rank(task, *backend, *ranks, progress);
    if (task.rank == 0) counts = test::shim_counts();
    return end;
  });
}

RandomCase& in_fp32(RandomCase& random, int steps) {
  random.spec().set_precision("fp32");
  random.spec().set_max_steps(steps);
  return random;
}

TEST(PeakFlops, AreTheMakersForAKnownGpuAndOtherwiseThoseMeasured) {
  v1::Device gpu = devices_of("T4").front();
  gpu.mutable_rates()->set_half_flops(3e13);
  gpu.set_card("Tesla T4");
  EXPECT_DOUBLE_EQ(peak_flops_of(gpu, /*half=*/true), 65e12);
  EXPECT_DOUBLE_EQ(peak_flops_of(gpu, /*half=*/false), 8.1e12);
  gpu.set_card("Tesla T40");
  EXPECT_DOUBLE_EQ(peak_flops_of(gpu, /*half=*/true), 3e13);
}

class JobsOnGpus : public testing::TestWithParam<int> {};

// The rows are of unequal lengths, so most micro-batches have padding.
TEST_P(JobsOnGpus, MatchTheCpuWithinTheirPlan) {
  constexpr int kCases = 8;
  int graphs = 0;
  int with_several_ranks = 0;
  for (int seed = kCases * GetParam(); seed < kCases * (GetParam() + 1); ++seed) {
    RandomCase random(seed);
    const v1::Plan plan = plan_on_gpus(in_fp32(random, 3), random.devices().size());
    if (!plan.fits()) continue;
    SCOPED_TRACE(fmt::format("seed {}, {}", seed, random.spec().task()));
    test::ShimCounts counts;
    const Observed gpus = run_on_shim(random, plan, counts);
    const Observed cpu = random.run(random.plan_alone("cpu"));
    for (size_t i = 0; i < cpu.steps.size(); ++i) {
      EXPECT_NEAR(gpus.steps.at(i).loss(), cpu.steps[i].loss(), 1e-5);
      EXPECT_NEAR(gpus.steps[i].grad_norm(), cpu.steps[i].grad_norm(),
                  1e-4 * cpu.steps[i].grad_norm());
      EXPECT_EQ(gpus.steps[i].tokens(), cpu.steps[i].tokens());
    }
    EXPECT_NEAR(gpus.validation_loss, cpu.validation_loss, 1e-5);
    for (int rank = 0; rank < plan.devices_size(); ++rank) {
      EXPECT_LE(gpus.peak_bytes[rank], plan.devices(rank).planned_bytes());
    }
    graphs += counts.graphs_launched;
    with_several_ranks += plan.devices_size() > 1 ? 1 : 0;
  }
  EXPECT_GT(graphs, 0);
  EXPECT_GT(with_several_ranks, 0);
}

#ifdef __SANITIZE_ADDRESS__
INSTANTIATE_TEST_SUITE_P(Seeded, JobsOnGpus, testing::Range(0, 1));
#else
INSTANTIATE_TEST_SUITE_P(Seeded, JobsOnGpus, testing::Range(0, 4));
#endif

struct HopperRun {
  Observed observed;
  int64_t tensor_core_products = 0;
  int cudnn_runs = 0;
};

HopperRun run_on_hopper(const RandomCase& random, const v1::Plan& plan, FastPaths paths) {
  HopperRun run;
  run.observed = random.run(plan, [&](const RankTask& task, Rendezvous&, const auto& progress) {
    const test::CudnnStandIn cudnn;
    SingleRank alone;
    const RunEnd end = run_rank(task, *open_cuda_host_backend(90, paths), alone, progress);
    run.tensor_core_products = test::take_matrix_products().of_16_columns;
    run.cudnn_runs = cudnn.runs;
    return end;
  });
  return run;
}

// The largest relative difference in the first step's figures and the validation loss.
double gap(const Observed& got, const Observed& wanted) {
  const auto of = [](double a, double b) { return a == b ? 0 : std::abs(a / b - 1); };
  return std::max({of(got.steps.at(0).loss(), wanted.steps.at(0).loss()),
                   of(got.steps[0].grad_norm(), wanted.steps[0].grad_norm()),
                   of(got.validation_loss, wanted.validation_loss)});
}

// With dropout, tensor cores train. Without it cuDNN takes the forward pass of long rows. One job's
// gap is a matter of luck, so the jobs' are added up.
TEST(FastAttention, KeepsWithinThePlanAndTwiceThePortableKernelsGapToFp32) {
  double fast_gaps = 0;
  double portable_gaps = 0;
  for (int seed = 1; seed <= 4; ++seed) {
    SCOPED_TRACE(seed);
    const bool drops = seed % 2 == 0;
    RandomCase random(seed, /*fast_length=*/drops ? 65 : 257);
    if (!drops) random.lengthen_rows();
    random.spec().set_dropout(drops ? 0.1 : 0);
    const Observed cpu = random.run(in_fp32(random, 1).plan_alone("cpu"));
    random.spec().set_precision("fp16");
    const v1::Plan plan = random.plan_alone("H100");
    const HopperRun fast = run_on_hopper(random, plan, {});
    const HopperRun portable =
        run_on_hopper(random, plan, {.tensor_core_attention = false, .cudnn_attention = false});
    EXPECT_GT(drops ? fast.tensor_core_products : fast.cudnn_runs, 0);
    EXPECT_EQ(portable.tensor_core_products + portable.cudnn_runs, 0);
    EXPECT_LE(fast.observed.peak_bytes[0], plan.devices(0).planned_bytes());
    fast_gaps += gap(fast.observed, cpu);
    portable_gaps += gap(portable.observed, cpu);
  }
  EXPECT_LE(fast_gaps, 2 * portable_gaps);
}

// The first random case that can run on one GPU.
int seed_for_one_card() {
  int seed = 0;
  while (RandomCase(seed).devices().size() > 1) ++seed;
  return seed;
}

TEST(OneGpu, GraphsChangeNoBit) {
  RandomCase random(seed_for_one_card());
  test::ShimCounts with;
  test::ShimCounts without;
  const Observed replayed = run_on_shim(random, plan_on_gpus(in_fp32(random, 6), 1), with);
  const Observed launched = run_on_shim(random, plan_on_gpus(random, 1, "graphs"), without);
  EXPECT_GT(with.graphs_launched, with.graphs_made);
  EXPECT_EQ(without.graphs_launched, 0);
  for (size_t i = 0; i < 6; ++i) {
    EXPECT_EQ(replayed.steps.at(i).loss(), launched.steps.at(i).loss());
    EXPECT_EQ(replayed.steps[i].grad_norm(), launched.steps[i].grad_norm());
  }
}

// Once, for all the step's work and the copy of its loss and its norm.
TEST(OneGpu, TheHostWaitsOnlyAtTheEndOfAStep) {
  RandomCase random(seed_for_one_card());
  random.spec().set_eval_steps(100);
  test::ShimCounts shorter;
  test::ShimCounts longer;
  // Both runs see all the rows, so that the check at the end scores as many in each.
  const int epoch = static_cast<int>(random.job().data().train_lengths().rows());
  run_on_shim(random, plan_on_gpus(in_fp32(random, epoch), 1), shorter);
  run_on_shim(random, plan_on_gpus(in_fp32(random, epoch + 3), 1), longer);
  EXPECT_EQ(longer.host_waits - shorter.host_waits, 3);
}

}  // namespace
}  // namespace berth
