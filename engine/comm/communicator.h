#ifndef BERTH_ENGINE_COMM_COMMUNICATOR_H_
#define BERTH_ENGINE_COMM_COMMUNICATOR_H_

#include <chrono>
#include <string>

#include "kernels/tensor.h"

namespace berth {

// The ranks of one job. Every rank makes the same calls in the same order. A call throws kPeerLost
// when another rank has gone, or has not joined it within kCollectiveTimeout.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Replaces a contiguous fp32 tensor with its sum over the ranks, the same bits on each. It is
  // ordered with the device's other work.
  virtual void all_reduce(Tensor tensor) = 0;
};

// A rank waits in a collective for as long as the slowest one needs for its share of a step.
inline constexpr std::chrono::minutes kCollectiveTimeout{30};

// A job of one rank, which is also how a dry run sees any job.
class SingleRank final : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void all_reduce(Tensor /*tensor*/) override {}
};

// A small table that the ranks of one attempt share in order to find each other.
class Rendezvous {
 public:
  virtual ~Rendezvous() = default;

  virtual void put(const std::string& key, const std::string& bytes) = 0;
  // Waits until some rank has put `key`. Throws kPeerLost if none does in time.
  virtual std::string get(const std::string& key) = 0;
};

}  // namespace berth

#endif  // BERTH_ENGINE_COMM_COMMUNICATOR_H_
