#include "engine/plan/timing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string>

#include "common/units.h"
#include "engine/devices/catalogue.h"

namespace berth {
namespace {

// All that the prediction assumes besides the devices' rates. bench/layouts.py checks the CPU's.
struct Habits {
  // The micro-batch at which products reach half of their full rate, memory traffic apart.
  double half_rate_tokens;
  // Attention's rate, as a share of that of large fp32 products.
  double attention_efficiency;
  // The most of the gradients' journey that the last backward pass can hide. The embeddings'
  // gradients leave after it, and on a CPU the cores that compute also do the sending.
  double overlap;
  // What it costs to send a tensor round a ring at all. A sum goes round twice, and NCCL's
  // non-blocking mode starts a thread for it, which the rank must wait for.
  double trip_seconds = 0;
};
constexpr Habits kCpuHabits{.half_rate_tokens = 12, .attention_efficiency = 0.5, .overlap = 0};
constexpr Habits kGpuHabits{
    .half_rate_tokens = 128, .attention_efficiency = 0.5, .overlap = 0.8, .trip_seconds = 15e-6};

// Ranks that take turns on a core also evict each other's data, and keep their peers waiting.
constexpr double kCrowdingExponent = 1.25;
constexpr double kBackwardShare = 2.0 / 3;

const Habits& habits_of(bool cpu) { return cpu ? kCpuHabits : kGpuHabits; }

}  // namespace

// Ranks in a ring, which is as slow as its slowest link.
struct Timing::Ring {
  double seconds_per_byte = 0;
  double hop_seconds = 0;
  double trip_seconds = 0;
  bool spans_nodes = false;

  double seconds(const Traffic& traffic, int ranks) const {
    if (ranks == 1) return 0;
    return traffic.trips * trip_seconds +
           (ranks - 1) * (traffic.trips * hop_seconds + traffic.bytes / ranks * seconds_per_byte);
  }
};

double Throughput::seconds(int64_t rows) const {
  const int64_t micro_batches = ceil_div(rows, micro_batch_rows);
  const double twice = std::max<int64_t>(0, micro_batches - 1) *
                       (micro_batch_rows * row_seconds + micro_batch_seconds);
  return rows * row_seconds + micro_batches * micro_batch_seconds + second_pass * twice;
}

Timing::Timing(const Pool& pool)
    : pool_(pool), on_cpus_(pool.members().front().device->kind() == "cpu") {
  std::map<std::string, int> nodes;
  for (const Pool::Member& member : pool.members()) {
    const v1::Device& device = *member.device;
    const double cores = device.machine_cores();
    members_.push_back({.rates = rates_of(device),
                        .node = nodes.try_emplace(device.node(), nodes.size()).first->second,
                        .load = cores > 0 ? device.threads() / cores : 0});
  }
  nodes_ = std::ssize(nodes);
}

double Timing::flops_of(int member, DType compute_dtype) const {
  const v1::Rates& rates = members_[member].rates;
  return compute_dtype == DType::kF32 ? rates.fp32_flops() : rates.half_flops();
}

std::vector<double> Timing::crowding(std::span<const Replica> replicas) const {
  std::vector<double> loads(nodes_);
  for (const Replica& replica : replicas) {
    for (const int member : replica.members) loads[node_of(member)] += load_of(member);
  }
  for (double& load : loads) load = std::pow(std::max(load, 1.0), kCrowdingExponent);
  return loads;
}

// A micro-batch's work is taken to be linear in its rows, so two samples give it for any number.
void Timing::set_throughputs(const Layout& layout, std::span<Replica> replicas,
                             std::span<const double> crowding) const {
  const Samples& samples =
      pool_.runs().samples(layout, on_cpus_ ? DeviceKind::kCpu : DeviceKind::kCuda);
  const std::array costs = {&samples.none, &samples.one, &samples.two_together, &samples.two_apart};
  const int32_t length = pool_.runs().typical_length();
  const double ramp_rows = habits_of(on_cpus_).half_rate_tokens / length;
  for (Replica& replica : replicas) {
    const Ring ring = ring_of(replica.members, crowding);
    std::array<double, costs.size()> working{};
    std::array<double, costs.size()> total{};
    for (size_t i = 0; i < costs.size(); ++i) {
      for (const int member : replica.members) {
        working[i] =
            std::max(working[i], work_seconds(costs[i]->work, member) * crowding[node_of(member)]);
      }
      total[i] = working[i] + ring.seconds(costs[i]->to_shards, layout.tensor_parallel);
    }
    const auto [none, one, two_together, two_apart] = total;
    const double sample = two_together - one;
    const double ramp = ramp_rows * (working[2] - working[1]) / samples.rows;
    const bool goes_twice = samples.two_apart.work.ops - samples.one.work.ops >
                            samples.one.work.ops - samples.none.work.ops;
    replica.throughput = {.row_seconds = sample / samples.rows,
                          .micro_batch_seconds = std::max(0.0, one - none - sample) + ramp,
                          .micro_batch_rows = std::max<int64_t>(1, replica.tokens / length),
                          .second_pass = goes_twice ? (two_apart - one) / (one - none) - 1 : 0};
  }
}

double Timing::step_seconds(const Layout& layout, std::span<const Replica> replicas) const {
  const Cost& persistent = pool_.runs().persistent(layout).cost;
  const std::vector<double> crowded = crowding(replicas);
  std::vector<int> everyone;
  double passes = 0;
  double last_backward = 0;
  double update = 0;
  for (const Replica& replica : replicas) {
    everyone.insert(everyone.end(), replica.members.begin(), replica.members.end());
    if (const double seconds = replica.throughput.seconds(replica.share); seconds > passes) {
      passes = seconds;
      last_backward =
          kBackwardShare * seconds / ceil_div(replica.share, replica.throughput.micro_batch_rows);
    }
    const double sending =
        ring_of(replica.members, crowded).seconds(persistent.to_shards, layout.tensor_parallel);
    for (const int member : replica.members) {
      update = std::max(update,
                        sending + work_seconds(persistent.work, member) * crowded[node_of(member)]);
    }
  }

  // Each shard has a ring of replicas, and they all leave a node by the same link.
  Ring ring = ring_of(everyone, crowded);
  if (ring.spans_nodes) ring.seconds_per_byte *= layout.tensor_parallel;
  const double buckets = ring.seconds(persistent.to_replicas_meanwhile, layout.data_parallel);
  const double hidden = std::min(last_backward, habits_of(on_cpus_).overlap * buckets);
  return passes + buckets - hidden + update +
         ring.seconds(persistent.to_replicas, layout.data_parallel);
}

double Timing::work_seconds(const Work& work, int member) const {
  const v1::Rates& rates = members_[member].rates;
  const double fp32_flops =
      work.fp32_flops + work.attention_flops / habits_of(on_cpus_).attention_efficiency;
  return fp32_flops / rates.fp32_flops() + work.half_flops / rates.half_flops() +
         work.memory_bytes / rates.memory_bytes_per_second() + work.ops * rates.op_seconds();
}

Timing::Ring Timing::ring_of(std::span<const int> members, std::span<const double> crowding) const {
  Ring ring{.trip_seconds = habits_of(on_cpus_).trip_seconds,
            .spans_nodes = std::any_of(members.begin(), members.end(), [&](int member) {
              return node_of(member) != node_of(members.front());
            })};
  for (const int member : members) {
    const v1::Rates& rates = members_[member].rates;
    const v1::Link& link = ring.spans_nodes ? rates.network_link() : rates.local_link();
    const double slowdown = crowding[node_of(member)];
    ring.seconds_per_byte = std::max(ring.seconds_per_byte, slowdown / link.bytes_per_second());
    ring.hop_seconds = std::max(ring.hop_seconds, slowdown * link.latency_seconds());
  }
  return ring;
}

}  // namespace berth
