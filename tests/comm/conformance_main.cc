// Runs the conformance test with a process for each rank:
//
//   conformance gloo [GTEST FLAGS]
//   conformance nccl [GTEST FLAGS]               on this machine's GPUs, however few
//   mpirun -np 4 conformance mpi [GTEST FLAGS]

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "common/error.h"
#include "common/files.h"
#include "common/units.h"
#include "engine/comm/folder_rendezvous.h"
#include "engine/comm/gloo.h"
#include "engine/comm/mpi.h"
#include "engine/comm/nccl.h"
#include "kernels/cpu/backend.h"
#include "kernels/cuda/loader.h"
#include "tests/comm/conformance.h"

namespace berth::test {
namespace {

Backend* this_backend = nullptr;
Communicator* all_ranks = nullptr;

// The other ranks print only their failures.
class FailurePrinter final : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.failed()) std::cerr << result;
  }
};

int run_tests(Backend& backend, Communicator& ranks) {
  this_backend = &backend;
  all_ranks = &ranks;
  if (ranks.rank() > 0) {
    testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new FailurePrinter);
  }
  // A rank that went on after an exception would be out of step with the others.
  GTEST_FLAG_SET(catch_exceptions, false);
  return RUN_ALL_TESTS();
}

int run_over_gloo(int rank, Rendezvous& rendezvous) {
  return run_tests(*open_cpu_backend(1),
                   *connect_gloo("127.0.0.1", rank, kConformanceRanks, rendezvous));
}

int run_over_nccl(int rank, Rendezvous& rendezvous) {
  const FoundGpus found = find_cuda_gpus();
  if (found.gpus.empty()) fail(ErrorKind::kSystem, "no GPU: {}", found.why_none);
  const auto backend = open_cuda_backend(found.gpus[rank % found.gpus.size()].index);
  // Ranks that share a GPU take turns on it and talk by sockets, so the usual warm-up of each
  // group might outlast the timeout.
  const NcclOptions options{.rank = rank,
                            .size = kConformanceRanks,
                            .timeout = kConformanceTimeout,
                            .warm_up_bytes = 4 * kMiB};
  return run_tests(*backend, *connect_nccl(*backend, options, rendezvous));
}

// The ranks are in another order than the processes. Before the test, they check the rendezvous
// through which MPI would start NCCL.
int run_over_mpi() {
  const std::unique_ptr<MpiWorld> world = start_mpi();
  if (world->size() != kConformanceRanks) bad_input("mpirun must start 4 processes");
  const int members[] = {2, 0, 3, 1};
  int status = 0;
  {
    const auto ranks = world->group(members, kCollectiveTimeout);
    const auto rendezvous = world->rendezvous(members);
    const auto entry = [](int rank) { return std::string(100'000L * rank, '\0') + "end"; };
    rendezvous->put(std::to_string(ranks->rank()), entry(ranks->rank()));
    for (int rank = 0; rank < kConformanceRanks; ++rank) {
      if (rendezvous->get(std::to_string(rank)) != entry(rank)) bad_input("an entry was garbled");
    }
    if (members[ranks->rank()] != world->rank()) bad_input("the ranks are out of order");
    status = run_tests(*open_cpu_backend(1), *ranks);
  }
  world->finalize();
  return status;
}

// Returns at the first rank to fail, and the others die with this process.
int fork_ranks(int (*run)(int rank, Rendezvous& rendezvous)) {
  const TempDir folder;
  for (int rank = 0; rank < kConformanceRanks; ++rank) {
    if (::fork() != 0) continue;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    FolderRendezvous rendezvous(folder.path());
    const int status = run(rank, rendezvous);
    std::fflush(nullptr);
    std::_Exit(status);
  }
  for (int rank = 0; rank < kConformanceRanks; ++rank) {
    int status = 0;
    if (::wait(&status) < 0 || status != 0) return 1;
  }
  return 0;
}

}  // namespace

void on_every_rank(const std::function<void(Backend&, Communicator&)>& body) {
  body(*this_backend, *all_ranks);
  // So that what rank 0 prints holds for them all.
  const std::vector<int> failed = all_ranks->gather(int{testing::Test::HasFailure()});
  EXPECT_EQ(failed, std::vector<int>(kConformanceRanks, 0));
}

}  // namespace berth::test

// NOLINTNEXTLINE(bugprone-exception-escape): a rank that throws is meant to die of it.
int main(int argc, char** argv) {
  using namespace berth::test;
  testing::InitGoogleTest(&argc, argv);
  std::signal(SIGPIPE, SIG_IGN);
  const std::string library = argc == 2 ? argv[1] : "";
  if (library == "gloo") return fork_ranks(run_over_gloo);
  if (library == "nccl") return fork_ranks(run_over_nccl);
  if (library == "mpi") return run_over_mpi();
  std::cerr << "usage: conformance gloo|mpi|nccl [GTEST FLAGS]\n";
  return 2;
}
