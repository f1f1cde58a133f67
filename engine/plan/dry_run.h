#pragma once

// Running the trainer on a device that computes nothing, among ranks that are not there. All that
// the planner knows of memory and of work comes from here, so no formula can fall out of date.

#include <cstdint>
#include <map>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"
#include "engine/models/config.h"
#include "engine/plan/layout.h"
#include "engine/step/split.h"
#include "kernels/backend.h"
#include "kernels/work.h"

namespace berth {

DeviceTraits traits_of(const v1::Device& device);

// Collectives, as trips round a ring: an all-reduce is two, and the others one.
struct Traffic {
  int64_t trips = 0;
  double bytes = 0;  // The tensor's, for each trip.
};

// What one rank does in a step, but for its traffic with other replicas.
struct Cost {
  Work work;
  Traffic to_shards;
};

// That traffic.
struct ReplicaTraffic {
  struct StartedSum {
    Traffic traffic;
    double cover = 0;  // The share of the last micro-batch's arithmetic that is still to be done.
  };

  std::vector<StartedSum> started;  // In order.
  Traffic awaited;
  Traffic gathered_ahead;  // Beside the next forward pass.
};

// What a rank holds from the first step to the last, and does in a step besides its micro-batches.
struct PersistentState {
  int64_t weight_bytes = 0;
  int64_t gradient_bytes = 0;
  int64_t optimizer_bytes = 0;
  int64_t host_bytes = 0;  // Pinned, and so no part of bytes().
  Cost cost;

  int64_t bytes() const { return weight_bytes + gradient_bytes + optimizer_bytes; }
};

// A lone replica's steps, from which its throughput follows. A sample is `rows` typical rows:
// enough for work that comes in chunks to be in proportion to them.
struct Samples {
  int64_t rows = 1;
  Cost none;
  Cost one;
  Cost two_together;  // In one micro-batch.
  Cost two_apart;     // In a micro-batch each.
};

struct InferenceNeeds {
  int64_t bytes = 0;
  int64_t values = 0;  // That the host gets back.
};

// One job's dry runs, each made once. A search needs few, because the persistent state does not
// depend on the micro-batch, nor a micro-batch on the number of replicas. The job's pins play no
// part.
class DryRuns {
 public:
  // The job must outlive this.
  explicit DryRuns(const v1::PreparedJob& job);
  ~DryRuns();

  const v1::PreparedJob& job() const { return job_; }
  const ModelConfig& config() const { return config_; }
  int64_t batch_rows() const { return full_batch_rows(job_); }
  bool trains() const { return job_.purpose() == v1::PURPOSE_TRAIN; }
  // Of the rows that make up the job's steps.
  const v1::LengthStats& lengths() const;
  // Their mean.
  int32_t typical_length() const;
  // The budget of so many tokens for a replica that takes `share` rows of each batch.
  Budget budget(int64_t tokens, int64_t share) const;

  const PersistentState& persistent(const Layout& layout);
  // No more than persistent(layout).bytes(), and with no dry run for each number of replicas.
  int64_t least_persistent_bytes(const Layout& layout);
  // What a snapshot would take besides.
  int64_t snapshot_bytes(const Layout& layout) const;
  // What the budget's worst micro-batch takes on top of the persistent state.
  int64_t micro_batch_bytes(const Layout& layout, const DeviceTraits& traits, const Budget& budget);
  const Samples& samples(const Layout& layout, DeviceKind kind);
  // It is the same for any number of replicas above one. `bucket_bytes` is as in a plan.
  const ReplicaTraffic& replica_traffic(const Layout& layout, DeviceKind kind,
                                        int64_t bucket_bytes);

  // Of the budget's worst micro-batch of validation rows. The bytes are as micro_batch_bytes()'s.
  const InferenceNeeds& inference_needs(const Layout& layout, const DeviceTraits& traits,
                                        const Budget& budget);

  // A device's micro-batch and memory, from a whole rehearsal of exactly this layout.
  v1::DevicePlan rehearse(const Layout& layout, const v1::Device& device, const Budget& budget);

 private:
  class Rank;
  using RankKey = std::pair<Layout, DeviceTraits>;
  using BudgetKey = std::tuple<const Rank*, int64_t, int64_t>;

  Rank& rank_for(const Layout& layout, const DeviceTraits& traits);
  int64_t sample_rows(DeviceKind kind) const;
  const v1::DevicePlan& rehearsal(Rank& rank, const Budget& budget);

  const v1::PreparedJob& job_;
  ModelConfig config_;
  std::map<RankKey, std::unique_ptr<Rank>> ranks_;
  std::map<BudgetKey, InferenceNeeds> inference_needs_;
  std::map<BudgetKey, v1::DevicePlan> rehearsals_;
  std::map<Layout, PersistentState> persistent_states_;
  std::map<std::pair<Layout, DeviceKind>, Samples> samples_;
  std::map<std::tuple<Layout, DeviceKind, int64_t>, ReplicaTraffic> replica_traffic_;
};

}  // namespace berth
