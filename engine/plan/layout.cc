#include "engine/plan/layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "engine/devices/reserve.h"
#include "engine/nn/weights.h"
#include "engine/step/optim/optimizer.h"
#include "engine/step/split.h"
#include "kernels/precision.h"

namespace berth {
namespace {

int usable_devices(const v1::JobSpec& spec, int devices) {
  return spec.has_max_devices() ? std::min(devices, spec.max_devices()) : devices;
}

int64_t nccl_bytes_on(const v1::Device& device, const Layout& layout) {
  return device.kind() == "cuda" ? nccl_reserve_bytes(layout.ranks(), layout.tensor_parallel) : 0;
}

std::vector<bool> switch_settings(bool possible, bool pinned, bool value) {
  if (!possible) return {false};
  return pinned ? std::vector{value} : std::vector{false, true};
}

void check_degrees(const v1::JobSpec& spec, const ModelConfig& config, int devices) {
  std::vector<int> degrees = tensor_parallel_degrees(config);
  const int shards = std::max(1, spec.tensor_parallel());
  const int replicas = std::max(1, spec.data_parallel());
  if (std::count(degrees.begin(), degrees.end(), shards) == 0) {
    const BlockSpec& block = config.blocks.front();
    bad_input(
        "tensor_parallel is {}, but it must divide the model's {} heads and its MLP's width of {}; "
        "it can be {}",
        shards, block.attention.heads, block.mlp.intermediate_size, fmt::join(degrees, ", "));
  }

  const int usable = usable_devices(spec, devices);
  if (int64_t{shards} * replicas <= usable) return;
  const std::string bound = usable < devices
                                ? fmt::format("max_devices is {}", usable)
                                : fmt::format("only {} device(s) can run this job", devices);
  std::erase_if(degrees, [&](int degree) { return degree > usable; });
  const auto up_to = [](int most) { return most == 1 ? "1" : fmt::format("1 to {}", most); };
  if (shards == 1) {
    bad_input("data_parallel is {}, but {}; it can be {}", replicas, bound, up_to(usable));
  }
  if (replicas == 1) {
    bad_input("tensor_parallel is {}, but {}; it can be {}", shards, bound,
              fmt::join(degrees, ", "));
  }
  std::vector<std::string> pairs;
  pairs.reserve(degrees.size());
  for (const int degree : degrees) {
    pairs.push_back(fmt::format("{} with tensor_parallel {}", up_to(usable / degree), degree));
  }
  bad_input(
      "data_parallel {} × tensor_parallel {} takes {} devices, but {}; data_parallel can be {}",
      replicas, shards, int64_t{shards} * replicas, bound, fmt::join(pairs, ", "));
}

// The layout as devices of that one's kind would have it.
Layout on_kind_of(const v1::Device& device, Layout layout) {
  layout.on_cpus =
      device.kind() == "cpu" && (layout.compute_dtype == DType::kBF16 || layout.offload_optimizer);
  return layout;
}

}  // namespace

Layout layout_of(const v1::Plan& plan) {
  const DType compute_dtype = precision_named(plan.precision()).value_or(DType::kF32);
  const Layout layout{compute_dtype,    plan.data_parallel(),   plan.tensor_parallel(),
                      plan.recompute(), plan.shard_optimizer(), plan.offload_optimizer()};
  return plan.devices().empty() ? layout : on_kind_of(plan.devices(0).device(), layout);
}

v1::Device device_in(const Layout& layout, v1::Device device) {
  const int64_t nccl = nccl_bytes_on(device, layout);
  device.set_limit_bytes(limit_in(layout, device));
  device.set_reserve_bytes(device.reserve_bytes() + nccl);
  device.set_slack_bytes(std::max<int64_t>(0, device.slack_bytes() - nccl));
  return device;
}

int64_t limit_in(const Layout& layout, const v1::Device& device) {
  const int64_t beyond_slack = nccl_bytes_on(device, layout) - device.slack_bytes();
  return device.limit_bytes() - std::clamp<int64_t>(beyond_slack, 0, device.limit_bytes());
}

std::vector<LayoutFamily> allowed_layouts(const v1::JobSpec& spec, const ModelConfig& config,
                                          bool trains, DType compute_dtype, const v1::Device& like,
                                          int devices) {
  std::vector<LayoutFamily> families;
  for (const bool recompute : switch_settings(trains, spec.has_recompute(), spec.recompute())) {
    for (const int shards : tensor_parallel_degrees(config)) {
      if (spec.has_tensor_parallel() && shards != spec.tensor_parallel()) continue;
      for (const bool sharded :
           switch_settings(trains && can_shard_optimizer(spec), spec.has_shard_optimizer(),
                           spec.shard_optimizer())) {
        // One replica has nobody to share its optimizer with.
        int fewest = sharded && !spec.has_shard_optimizer() ? 2 : 1;
        int most = usable_devices(spec, devices) / shards;
        if (spec.has_data_parallel()) {
          fewest = std::max(fewest, spec.data_parallel());
          most = std::min(most, spec.data_parallel());
        }
        if (fewest <= most)
          families.push_back({{compute_dtype, fewest, shards, recompute, sharded}, most});
      }
    }
  }

  // On a CPU it would only add copies.
  const bool may_offload =
      trains && can_offload_optimizer(spec) && (like.kind() == "cuda" || spec.offload_optimizer());
  std::vector<LayoutFamily> all;
  for (const bool offloaded :
       switch_settings(may_offload, spec.has_offload_optimizer(), spec.offload_optimizer())) {
    for (LayoutFamily family : families) {
      family.first.offload_optimizer = offloaded;
      all.push_back({on_kind_of(like, family.first), family.most_replicas});
    }
  }
  return all;
}

void check_pins(const v1::PreparedJob& job, const ModelConfig& config, int devices) {
  const v1::JobSpec& spec = job.job();
  check_degrees(spec, config, devices);
  if (spec.has_micro_batch_tokens() && spec.micro_batch_tokens() < longest_row(job.data())) {
    bad_input("micro_batch_tokens is {}, but the longest row has {} tokens; raise it, or remove it",
              spec.micro_batch_tokens(), longest_row(job.data()));
  }
}

std::string describe_layout(const Layout& layout) {
  std::string text = layout.ranks() == 1 ? "one device" : fmt::format("{} devices", layout.ranks());
  if (layout.data_parallel > 1) text += fmt::format(", data-parallel {}", layout.data_parallel);
  if (layout.tensor_parallel > 1) {
    text += fmt::format(", tensor-parallel {}", layout.tensor_parallel);
  }
  if (layout.recompute) text += ", recomputation";
  if (layout.shard_optimizer) text += ", sharded optimizer";
  if (layout.offload_optimizer) text += ", offloaded optimizer";
  return text;
}

}  // namespace berth
