// The NCCL communicator over stand-ins for NCCL and the GPU: the conformance test's ranks, and how
// it warms up, closes and gives up.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nccl.h>

#include <array>
#include <cstdlib>
#include <latch>
#include <thread>

#include "common/error.h"
#include "engine/comm/grid.h"
#include "kernels/cuda/queue.h"
#include "kernels/device.h"
#include "tests/comm/conformance.h"
#include "tests/comm/peer_lost.h"
#include "tests/engine/local_rendezvous.h"
#include "tests/kernels/cuda_host.h"
#include "tests/kernels/shim/streams.h"

namespace berth::test {
namespace {

using std::chrono::milliseconds;
using RankBody = std::function<void(Backend&, std::unique_ptr<Communicator>)>;

void on_stand_in(int size, milliseconds timeout, const RankBody& body) {
  LocalRendezvous rendezvous;
  std::vector<std::jthread> threads(size);
  for (int rank = 0; rank < size; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      const std::unique_ptr<Backend> backend = open_cuda_host_backend();
      try {
        body(*backend, connect_stand_in_nccl(*backend, rank, size, rendezvous, timeout));
      } catch (const Error& error) {
        ADD_FAILURE() << "rank " << rank << ": " << error.what();
      }
    });
  }
}

// Rank 0 has a sum pending in one group, and waits in another, when rank 1 aborts or falls silent.
void expect_both_groups_aborted(milliseconds timeout, bool peer_aborts) {
  std::latch connected(2);
  std::latch over(2);
  on_stand_in(2, timeout, [&](Backend& backend, std::unique_ptr<Communicator> all) {
    std::unique_ptr<Communicator> other = all->split(0);
    Device device(backend, 512);
    const Tensor first = device.arena().tensor(DType::kF32, 1, 1);
    const Tensor second = device.arena().tensor(DType::kF32, 1, 1);
    connected.arrive_and_wait();
    if (all->rank() == 0) {
      float value = 0;
      expect_peer_lost([&] {
        other->start_all_reduce(first);
        all->all_reduce(second);
        device.download(&value, second);
      });
      EXPECT_EQ(shim_nccl_counts().aborted, 2);
      EXPECT_NO_THROW(backend.wait());  // The stream is free again.
      expect_peer_lost([&] { other->all_reduce(first); });
    } else if (peer_aborts) {
      other->start_all_reduce(first);
      other.reset();
      EXPECT_EQ(shim_nccl_counts().aborted, 2);
    }
    over.arrive_and_wait();
  });
}

// Each of four ranks in a grid starts a sum in two of its groups, in the order that `pick` gives.
// Returns the errors, but for those that only follow from another rank's.
template <typename Pick>
std::vector<std::string> refusals_of(const Pick& pick) {
  std::vector<std::string> refusals(4);
  std::latch connected(4);
  on_stand_in(4, kConformanceTimeout, [&](Backend& backend, std::unique_ptr<Communicator> all) {
    RankGrid grid(*all, 2);
    Device device(backend, 512);
    const std::array<Communicator*, 2> order = pick(grid.groups());
    connected.arrive_and_wait();
    try {
      for (Communicator* group : order) {
        group->start_all_reduce(device.arena().tensor(DType::kF32, 1, 1));
      }
      for (Communicator* group : order) group->finish();
      backend.wait();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kPeerLost) refusals[all->rank()] = error.what();
    }
  });
  std::erase(refusals, "");
  return refusals;
}

TEST(Nccl, TheStandInRefusesRanksThatLaunchInDifferentOrders) {
  const auto refused = testing::AllOf(testing::Not(testing::IsEmpty()),
                                      testing::Each(testing::HasSubstr("in different orders")));
  const auto in_turn = [](Communicator& one, Communicator& other, bool reversed) {
    return reversed ? std::array{&other, &one} : std::array{&one, &other};
  };
  EXPECT_THAT(refusals_of([&](const Groups& g) { return in_turn(g.replicas, g.all, false); }),
              testing::IsEmpty());
  EXPECT_THAT(
      refusals_of([&](const Groups& g) { return in_turn(g.replicas, g.all, g.all.rank() >= 2); }),
      refused);
  // No two ranks disagree here, as no two share both groups. The four wait for each other in a
  // ring.
  EXPECT_THAT(refusals_of([&](const Groups& g) {
                return in_turn(g.replicas, g.shards, g.replicas.rank() == g.shards.rank());
              }),
              refused);
  // Each tensor group has an order of its own, and the two can be merged.
  EXPECT_THAT(
      refusals_of([&](const Groups& g) { return in_turn(g.shards, g.all, g.all.rank() >= 2); }),
      testing::IsEmpty());
}

TEST(Nccl, WarmsEachGroupUpAndClosesItGently) {
  on_stand_in(2, kCollectiveTimeout, [](Backend&, std::unique_ptr<Communicator> all) {
    const int warm_up = shim_nccl_counts().collectives;
    EXPECT_GT(warm_up, 0);
    all->split(0);
    EXPECT_GE(shim_nccl_counts().collectives, 2 * warm_up);
    all.reset();
    EXPECT_EQ(shim_nccl_counts().destroyed, 2);
    EXPECT_EQ(shim_nccl_counts().aborted, 0);
  });
}

TEST(Nccl, LeavesNoSumToASwitchUnlessTheUserAsks) {
  ::unsetenv("NCCL_NVLS_ENABLE");
  for (const char* expected : {"0", "1"}) {
    on_stand_in(1, kCollectiveTimeout, [](Backend&, std::unique_ptr<Communicator>) {});
    EXPECT_STREQ(std::getenv("NCCL_NVLS_ENABLE"), expected);
    ::setenv("NCCL_NVLS_ENABLE", "1", /*replace=*/1);
  }
}

TEST(Nccl, GivesUpOnARankThatNeverJoins) {
  LocalRendezvous rendezvous;
  rendezvous.put("host/1", "elsewhere");
  rendezvous.put("card/1", "another");
  const std::unique_ptr<Backend> backend = open_cuda_host_backend();
  shim_nccl_counts() = {};
  expect_peer_lost([&] { connect_stand_in_nccl(*backend, 0, 2, rendezvous, milliseconds(10)); });
  EXPECT_EQ(shim_nccl_counts().aborted, 1);
}

// With a full queue of launches, the driver would hold the host where it could not give up.
TEST(Nccl, TheHostRunsAheadOfASilentPeerButNotFar) {
  std::latch over(2);
  on_stand_in(2, milliseconds(1000), [&](Backend& backend, std::unique_ptr<Communicator> all) {
    Device device(backend, 256);
    const Tensor x = device.arena().tensor(DType::kF32, 1, 1);
    if (all->rank() == 0) {
      all->all_reduce(x);
      int64_t ops = 0;
      expect_peer_lost([&] {
        for (; ops < 10'000; ++ops) device.run(Zero{x});
      });
      constexpr int64_t kFence = cuda::WorkQueue::kOpsBetweenFences;
      EXPECT_GE(ops, (cuda::WorkQueue::kFences - 1) * kFence);
      EXPECT_LE(ops, (cuda::WorkQueue::kFences + 1) * kFence);
    }
    over.arrive_and_wait();
  });
}

// A late rank holds the other up. More sums are timed than the stopwatch has events for.
TEST(Nccl, TimesItsCollectivesAndNeverWaitsForAReading) {
  constexpr milliseconds kLateness(200);
  for (const bool beside_other_work : {false, true}) {
    std::latch waiting(1);
    on_stand_in(2, kCollectiveTimeout, [&](Backend& backend, std::unique_ptr<Communicator> all) {
      Device device(backend, 256);
      const Tensor x = device.arena().tensor(DType::kF32, 1, 1);
      device.run(Zero{x});
      backend.wait();
      const double before = all->waited_seconds();
      if (all->rank() == 1) {
        waiting.wait();
        std::this_thread::sleep_for(kLateness);
      }
      const int host_waits = shim_counts().host_waits;
      if (beside_other_work) {
        all->start_all_reduce(x);
        all->finish();
      } else {
        all->all_reduce(x);
      }
      EXPECT_EQ(all->waited_seconds(), before);
      EXPECT_EQ(shim_counts().host_waits, host_waits);
      if (all->rank() == 0) {
        // The stand-in's GPU gets as far as it can only when it is asked.
        EXPECT_EQ(cudaStreamQuery(static_cast<cudaStream_t>(backend.stream())), cudaErrorNotReady);
        waiting.count_down();
      }
      for (int i = 0; i < 300; ++i) all->all_reduce(x);
      backend.wait();
      const double least = all->rank() == 0 ? 1e-3 * kLateness.count() : 0;
      EXPECT_GT(all->waited_seconds() - before, least);
    });
  }
}

TEST(Nccl, ADeadPeerEndsEveryGroupAndFreesTheStream) {
  expect_both_groups_aborted(kCollectiveTimeout, /*peer_aborts=*/true);
}

TEST(Nccl, ASilentPeerDoesTheSameAtTheDeadline) {
  expect_both_groups_aborted(milliseconds(2000), /*peer_aborts=*/false);
}

}  // namespace

void on_every_rank(const std::function<void(Backend&, Communicator&)>& body) {
  on_stand_in(kConformanceRanks, kConformanceTimeout,
              [&](Backend& backend, std::unique_ptr<Communicator> all) { body(backend, *all); });
}

}  // namespace berth::test
