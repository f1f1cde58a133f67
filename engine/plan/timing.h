#pragma once

// Turning the dry runs' counts into predicted time.

#include <cstdint>
#include <span>
#include <vector>

#include "berth/v1/plan.pb.h"
#include "engine/plan/pool.h"

namespace berth {

// How long a tensor group takes over typical rows.
struct Throughput {
  double row_seconds = 0;
  double micro_batch_seconds = 0;  // For each, whatever its size.
  int64_t micro_batch_rows = 1;
  // Gradient caching takes each micro-batch but one forward a second time, in this share of its
  // time.
  double second_pass = 0;

  double seconds(int64_t rows) const;
  // In full micro-batches, each taken forward once.
  double rows_per_second() const {
    return 1 / (row_seconds + micro_batch_seconds / micro_batch_rows);
  }
};

// A tensor group, and its part in a step.
struct Replica {
  std::vector<int> members;  // Of the pool, by shard.
  int64_t most_share = 0;
  int64_t tokens = 0;  // In a micro-batch.
  int64_t share = 0;
  Throughput throughput;
};

class Timing {
 public:
  // The pool must outlive this.
  explicit Timing(const Pool& pool);

  // Nodes are numbered from 0.
  int node_of(int member) const { return members_[member].node; }
  int nodes() const { return nodes_; }
  // For putting members in order.
  double flops_of(int member, DType compute_dtype) const;

  // By node, how many times slower its ranks go when these replicas have more threads there than
  // it has cores.
  std::vector<double> crowding(std::span<const Replica> replicas) const;
  // What one member adds to its node's crowding.
  double load_of(int member) const { return members_[member].load; }

  // Sets the throughput of each replica, which has its members and tokens. That is its slowest
  // member's.
  void set_throughputs(const Layout& layout, std::span<Replica> replicas,
                       std::span<const double> crowding) const;

  // A whole step, for replicas that have their paces and shares.
  double step_seconds(const Layout& layout, std::span<const Replica> replicas) const;

 private:
  struct Member {
    v1::Rates rates;
    int node = 0;
    double load = 0;
  };
  struct Ring;

  double work_seconds(const Work& work, int member) const;
  Ring ring_of(std::span<const int> members, std::span<const double> crowding) const;

  const Pool& pool_;
  bool on_cpus_;
  std::vector<Member> members_;
  int nodes_ = 0;
};

}  // namespace berth
