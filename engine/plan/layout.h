#pragma once

#include <compare>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"
#include "engine/models/config.h"
#include "kernels/tensor.h"

namespace berth {

// A way to run a job, before it is given devices.
struct Layout {
  DType compute_dtype = DType::kF32;
  int data_parallel = 1;
  int tensor_parallel = 1;
  bool recompute = false;
  bool shard_optimizer = false;
  bool offload_optimizer = false;
  // Set only where it changes what a rank holds: CPUs keep no 16-bit copy of the weights, and have
  // no other memory to offload to.
  bool on_cpus = false;

  int ranks() const { return data_parallel * tensor_parallel; }
  Layout with_replicas(int count) const {
    Layout other = *this;
    other.data_parallel = count;
    return other;
  }
  auto operator<=>(const Layout&) const = default;
};

Layout layout_of(const v1::Plan& plan);

// The device as a plan with that layout has it: NCCL's share has joined its reserve, out of its
// slack first and then out of its limit.
v1::Device device_in(const Layout& layout, v1::Device device);

// The limit of that device.
int64_t limit_in(const Layout& layout, const v1::Device& device);

// Layouts that differ only in their number of replicas, from `first`'s up to `most_replicas`.
struct LayoutFamily {
  Layout first;
  int most_replicas = 1;
};

// All that the model, the optimizer and the pins allow on so many devices like that one, the
// simplest first.
std::vector<LayoutFamily> allowed_layouts(const v1::JobSpec& spec, const ModelConfig& config,
                                          bool trains, DType compute_dtype, const v1::Device& like,
                                          int devices);

// Throws kBadInput, with the values that can work, if the pins allow no layout on so many devices
// or no micro-batch of the job's rows.
void check_pins(const v1::PreparedJob& job, const ModelConfig& config, int devices);

// "one device", or "4 devices, data-parallel 2, tensor-parallel 2, recomputation".
std::string describe_layout(const Layout& layout);

}  // namespace berth
