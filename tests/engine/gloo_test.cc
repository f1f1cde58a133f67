#include "engine/comm/gloo.h"

#include <gmock/gmock.h>

#include <future>
#include <numeric>

#include "tests/engine/local_rendezvous.h"

namespace berth {
namespace {

Tensor tensor_over(std::vector<float>& values) {
  const int64_t size = std::ssize(values);
  return {reinterpret_cast<std::byte*>(values.data()), DType::kF32, 1, size, size};
}

TEST(Gloo, EveryRankGetsTheSum) {
  constexpr int kRanks = 3;
  LocalRendezvous rendezvous;
  const auto run = [&](int rank) {
    const auto ranks = connect_gloo("127.0.0.1", rank, kRanks, rendezvous);
    for (const int size : {1, 2, 300'001}) {
      std::vector<float> values(size);
      std::iota(values.begin(), values.end(), static_cast<float>(rank));
      ranks->all_reduce(tensor_over(values));
      int wrong = 0;
      for (int i = 0; i < size; ++i) wrong += values[i] != static_cast<float>(3 * i + 3);
      EXPECT_EQ(wrong, 0) << "of " << size;
    }
  };
  std::vector<std::future<void>> threads(kRanks);
  for (int rank = 0; rank < kRanks; ++rank)
    threads[rank] = std::async(std::launch::async, run, rank);
  for (std::future<void>& thread : threads) thread.get();
}

TEST(Gloo, ARankThatHasGoneIsAnErrorAndNotAWait) {
  LocalRendezvous rendezvous;
  auto other =
      std::async(std::launch::async, [&] { return connect_gloo("127.0.0.1", 1, 2, rendezvous); });
  const auto ranks = connect_gloo("127.0.0.1", 0, 2, rendezvous);
  other.get().reset();
  std::vector<float> values(10);
  try {
    ranks->all_reduce(tensor_over(values));
    FAIL() << "the sum came back";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kPeerLost);
  }
}

}  // namespace
}  // namespace berth
