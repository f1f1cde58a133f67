// The NCCL communicator's waiting and aborting, against a scripted NCCL in non-blocking mode.

#include <gtest/gtest.h>
#include <nccl.h>

#include <map>

#include "common/error.h"
#include "engine/comm/nccl/module.h"
#include "kernels/device.h"
#include "tests/kernels/cuda_host.h"

// The one other rank adds 1 to the first element, for as long as it answers.
struct ShimNccl {
  bool peer_answers = true;
  ncclResult_t error = ncclSuccess;
  std::function<void()> in_progress;  // Happens only after a few polls.
  int polls_left = 0;
  int reductions = 0;
  std::string ending;

  ncclResult_t begin(std::function<void()> work) {
    if (in_progress || !ending.empty()) return ncclInvalidUsage;
    in_progress = std::move(work);
    polls_left = 3;
    return ncclInProgress;
  }
};

namespace {
ShimNccl nccl;
constexpr char kUniqueId[] = "id\0with a zero";
}  // namespace

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "scripted error"; }
const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::memcpy(id->internal, kUniqueId, sizeof kUniqueId);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int /*size*/, ncclUniqueId id, int /*rank*/,
                                    ncclConfig_t* config) {
  if (config->blocking != 0 || std::memcmp(id.internal, kUniqueId, sizeof kUniqueId) != 0) {
    return ncclInvalidUsage;
  }
  *comm = &nccl;
  const ncclResult_t result = nccl.begin([] {});
  if (!nccl.peer_answers) nccl.polls_left = INT32_MAX;
  return result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (comm->in_progress && --comm->polls_left == 0) std::exchange(comm->in_progress, {})();
  *state = comm->in_progress ? ncclInProgress : comm->error;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* in, void* out, size_t /*count*/, ncclDataType_t /*type*/,
                           ncclRedOp_t /*op*/, ncclComm_t comm, cudaStream_t stream) {
  return comm->begin([=] {
    shim_enqueue(stream, [=] {
      if (!comm->peer_answers) return comm->ending == "aborted";
      *static_cast<float*>(out) = *static_cast<const float*>(in) + 1;
      ++comm->reductions;
      return true;
    });
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return comm->begin([=] { comm->ending = "finalized"; });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  comm->ending += ", destroyed";
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  comm->ending += "aborted";
  return ncclSuccess;
}

namespace berth::test {
namespace {

class NcclTest : public testing::Test, public Rendezvous {
 protected:
  NcclTest() { nccl = {}; }

  void put(const std::string& key, const std::string& bytes) override { table_[key] = bytes; }
  std::string get(const std::string& key) override { return table_.at(key); }

  std::unique_ptr<Communicator> connect(int rank, int timeout_ms = 60'000) {
    return berth_nccl_module.connect(*backend_, rank, 2, *this,
                                     std::chrono::milliseconds(timeout_ms));
  }

  static void expect_peer_lost(const std::function<void()>& call) {
    try {
      call();
      ADD_FAILURE() << "nothing was thrown";
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kPeerLost) << error.what();
    }
    EXPECT_EQ(nccl.ending, "aborted");
  }

  // The shim throws from a download that would wait for ever.
  float download() {
    float value = 0;
    device_.download(&value, tensor_);
    return value;
  }

  std::map<std::string, std::string> table_;
  std::unique_ptr<Backend> backend_ = open_cuda_host_backend();
  Device device_{*backend_, 256};
  Tensor tensor_ = device_.arena().tensor(DType::kF32, 1, 1);
};

TEST_F(NcclTest, WarmsUpSumsInStreamOrderAndClosesGently) {
  for (const int rank : {0, 1}) {
    nccl = {};
    auto ranks = connect(rank);
    EXPECT_GT(nccl.reductions, 0);
    const float value = 41;
    device_.upload(tensor_, &value);
    ranks->all_reduce(tensor_);
    EXPECT_EQ(download(), 42);
    ranks.reset();
    EXPECT_EQ(nccl.ending, "finalized, destroyed");
  }
}

TEST_F(NcclTest, GivesUpOnARankThatNeverJoins) {
  nccl.peer_answers = false;
  expect_peer_lost([&] { connect(0, 10); });
}

TEST_F(NcclTest, ADeadPeerFreesTheStream) {
  const auto ranks = connect(0);
  nccl.peer_answers = false;
  nccl.error = ncclRemoteError;
  expect_peer_lost([&] { ranks->all_reduce(tensor_); });
  EXPECT_NO_THROW(download());
  expect_peer_lost([&] { ranks->all_reduce(tensor_); });
}

TEST_F(NcclTest, ASilentPeerFreesTheStreamAtTheDeadline) {
  const auto ranks = connect(0, 1000);
  nccl.peer_answers = false;
  expect_peer_lost([&] { ranks->all_reduce(tensor_); });
  EXPECT_NO_THROW(download());
}

}  // namespace
}  // namespace berth::test
