// When the CUDA back end replays a run of ops as a graph, and that no result shows it.

#include "kernels/cuda/graphs.h"

#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include "kernels/cuda/reserve.h"
#include "kernels/device.h"
#include "tests/kernels/cuda_host.h"
#include "tests/kernels/shim/streams.h"

namespace berth::test {
namespace {

class Graphs : public testing::Test {
 protected:
  static constexpr int kRun = cuda::GraphCache::kFewestOps;

  explicit Graphs(FastPaths paths = {}) : backend_(open_cuda_host_backend(80, paths)) {
    shim_counts() = {};
  }
  ~Graphs() override { shim_bytes_in_use = 0; }

  // Has the GPU add up `ops` copies of `term`, at a place of the caller's choice.
  float add_up(float term, int ops = kRun, int place = 0, Phase phase = Phase::kForward) {
    const Tensor sum = sums_.slice_cols(place, 1);
    device_.upload(term_, &term);
    device_.enter(phase);
    device_.run(Zero{sum});
    for (int i = 0; i < ops; ++i) device_.run(AddColumnSums{.sums = sum, .x = term_});
    float result = 0;
    device_.download(&result, sum);
    return result;
  }

  // Far quicker on the shim than a kernel.
  void clear(int ops, int place) {
    device_.enter(Phase::kBackward);
    for (int i = 0; i < ops; ++i) device_.run(Zero{sums_.slice_cols(place, 1)});
    device_.enter(Phase::kNone);
  }

  std::unique_ptr<Backend> backend_;
  Device device_{*backend_, kMiB};
  Tensor term_ = device_.arena().tensor(DType::kF32, 1, 1);
  Tensor sums_ = device_.arena().tensor(DType::kF32, 1, 64);
};

TEST_F(Graphs, ARunIsCapturedWhenItComesAgainAndReplayedOnNewValues) {
  for (int time = 1; time <= 4; ++time) {
    EXPECT_EQ(add_up(time), kRun * time);
    EXPECT_EQ(shim_counts().graphs_made, time > 1 ? 1 : 0);
    EXPECT_EQ(shim_counts().graphs_launched, time - 1);
  }
}

TEST_F(Graphs, ARunThatDiffersInAnythingIsNotMistakenForIt) {
  add_up(1);
  add_up(1);
  EXPECT_EQ(add_up(2, kRun + 1), 2 * (kRun + 1));
  EXPECT_EQ(add_up(3, kRun, /*place=*/1), 3 * kRun);
  device_.arena().allocate(1);  // The scratch moves.
  EXPECT_EQ(add_up(4), 4 * kRun);
  EXPECT_EQ(shim_counts().graphs_launched, 1);
}

TEST_F(Graphs, ShortRunsAndHeadsAreLaunchedOpByOp) {
  for (int time = 0; time < 3; ++time) {
    EXPECT_EQ(add_up(1, 2), 2);
    EXPECT_EQ(add_up(1, kRun, 0, Phase::kHead), kRun);
  }
  EXPECT_EQ(shim_counts().graphs_made, 0);
}

TEST_F(Graphs, TheyStayWithinWhatTheReserveCounts) {
  for (int place = 0; place < 6; ++place) {
    for (int time = 0; time < 2; ++time) clear(cuda::kMostOpsInGraphs / 4, place);
  }
  EXPECT_EQ(shim_counts().graphs_made, 4);
}

TEST_F(Graphs, NoneIsMadeOnAGpuThatIsNearlyFull) {
  shim_bytes_in_use = 4 * kGiB - cuda::kLateLoadingBytes;
  for (int time = 0; time < 3; ++time) EXPECT_EQ(add_up(1), kRun);
  EXPECT_EQ(shim_counts().graphs_made, 0);
}

TEST_F(Graphs, EachPhaseIsOneRangeForProfilers) {
  device_.enter(Phase::kForward);
  device_.enter(Phase::kUpdate);
  EXPECT_THAT(shim_counts().open_ranges, testing::ElementsAre("update"));
  device_.enter(Phase::kNone);
  EXPECT_THAT(shim_counts().open_ranges, testing::IsEmpty());
}

class GraphsOff : public Graphs {
 protected:
  GraphsOff() : Graphs({.graphs = false}) {}
};

TEST_F(GraphsOff, NoneIsMade) {
  for (int time = 0; time < 3; ++time) EXPECT_EQ(add_up(1), kRun);
  EXPECT_EQ(shim_counts().graphs_made, 0);
}

}  // namespace
}  // namespace berth::test
