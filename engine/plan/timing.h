#pragma once

// Turning the dry runs' counts into predicted time.

#include <cstdint>
#include <span>
#include <vector>

#include "berth/v1/plan.pb.h"
#include "engine/plan/pool.h"
#include "engine/plan/topology.h"
#include "engine/plan/work_time.h"

namespace berth {

// How long a tensor group takes over typical rows.
struct Throughput {
  double row_seconds = 0;
  // Whatever their size: for a step's first, and for each of the others.
  double first_micro_batch_seconds = 0;
  double micro_batch_seconds = 0;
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

  const Topology& topology() const { return topology_; }
  const v1::Rates& rates(int member) const { return members_[member].timer.rates(); }
  // For putting members in order.
  double flops_of(int member, DType compute_dtype) const;

  // By machine, how many times slower its ranks go when these replicas have more threads there than
  // it has cores.
  std::vector<double> crowding(std::span<const Replica> replicas) const;
  // What one member adds to its machine's crowding.
  double load_of(int member) const { return members_[member].load; }

  // Sets the throughput of each replica, which has its members and tokens. That is its slowest
  // member's.
  void set_throughputs(const Layout& layout, std::span<Replica> replicas,
                       std::span<const double> crowding) const;

  // A whole step, for replicas that have their throughputs and shares.
  double step_seconds(const Layout& layout, std::span<const Replica> replicas) const;

  // See Plan.gradient_bucket_bytes.
  int64_t bucket_bytes(const Layout& layout, std::span<const Replica> replicas) const;

 private:
  struct Member {
    WorkTimer timer;
    double load = 0;
  };

  Ring ring_of_replicas(const Layout& layout, std::span<const Replica> replicas) const;
  int64_t bucket_bytes(const Layout& layout, const Ring& ring) const;
  double exchange_seconds(const Layout& layout, std::span<const Replica> replicas,
                          double micro_batch_seconds) const;

  const Pool& pool_;
  DeviceKind kind_;
  Topology topology_;
  std::vector<Member> members_;
};

}  // namespace berth
