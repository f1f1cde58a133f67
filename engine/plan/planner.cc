#include "engine/plan/planner.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "common/error.h"
#include "common/units.h"
#include "engine/devices/catalogue.h"
#include "engine/nn/model.h"
#include "engine/plan/advice.h"
#include "engine/plan/hosts.h"
#include "engine/plan/inference_budget.h"
#include "engine/plan/pool.h"
#include "engine/plan/search.h"
#include "engine/plan/snapshot_room.h"
#include "engine/step/row_order.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

// For a job that does not train, a step is one batch of its rows.
int64_t count_steps(const DryRuns& runs) {
  const v1::PreparedJob& job = runs.job();
  if (!runs.trains()) return ceil_div(runs.lengths().rows(), runs.batch_rows());
  const int64_t rows = job.data().train_rows();
  return rows > 0 ? RowOrder(job.job(), rows).total_steps() : job.job().max_steps();
}

std::vector<std::string> task_notes(const DryRuns& runs, const v1::Plan& plan) {
  const auto notes = task_of(runs.job().job()).plan_notes;
  if (notes == nullptr) return {};
  const auto takes_several = [&](const v1::DevicePlan& part) {
    return int64_t{part.batch_share()} * runs.typical_length() > part.micro_batch_tokens();
  };
  int64_t tokens_kept = 0;
  for (const v1::DevicePlan& part : plan.devices()) {
    if (runs.trains() && !plan.recompute())
      tokens_kept = std::max<int64_t>(tokens_kept, part.micro_batch_tokens());
  }
  return notes({runs.job(), runs.config(), traits_of(plan.devices(0).device()), runs.batch_rows(),
                runs.lengths().longest(), runs.typical_length(),
                runs.trains() && plan.fits() && std::ranges::any_of(plan.devices(), takes_several),
                tokens_kept});
}

// Empty if there is nothing to say.
std::string offload_note(const v1::Plan& plan) {
  if (!plan.offload_optimizer()) return "";
  const v1::Device& device = plan.devices(0).device();
  if (device.kind() == "cpu") {
    return "offload_optimizer saves nothing on a CPU, whose memory is the host's: the state is "
           "planned with the rest.";
  }
  if (!is_only_named(device)) return "";
  return fmt::format("A named card's host is taken to have {} times its cards' memory free.",
                     kHostMemoryOverGpus);
}

// Adds all that the search leaves out: the budgets for inference, any snapshot, and what a plan
// says of the job itself. The job's notes go before the plan's own.
void complete_plan(DryRuns& runs, const v1::Device& like, v1::Plan& plan) {
  const v1::PreparedJob& job = runs.job();
  *plan.mutable_data() = job.data();
  plan.mutable_data()->clear_sample();
  widen_inference_budgets(runs, plan);
  plan.set_steps(count_steps(runs));
  add_snapshot_if_spare(runs, plan);
  const Parameters::Counts counts = list_parameters(runs.config()).counts();
  plan.set_parameters(counts.saved);
  plan.set_frozen_parameters(counts.frozen);
  plan.set_adapter_parameters(counts.adapters);
  plan.set_smallest_device(smallest_device(runs, like));
  auto notes = job.data().notes();
  notes.MergeFrom(job.notes());
  for (std::string& note : task_notes(runs, plan)) notes.Add(std::move(note));
  if (std::string note = offload_note(plan); !note.empty()) notes.Add(std::move(note));
  notes.MergeFrom(plan.notes());
  *plan.mutable_notes() = notes;
}

// Whether a rank computes the same bits on both.
bool computes_alike(const v1::Device& a, const v1::Device& b) {
  return a.card() == b.card() && traits_of(a) == traits_of(b);
}

bool pins_agree(const v1::JobSpec& spec, const v1::Plan& plan) {
  const auto same_budget = [&](const v1::DevicePlan& part) {
    return part.micro_batch_tokens() == spec.micro_batch_tokens();
  };
  return (!spec.has_data_parallel() || spec.data_parallel() == plan.data_parallel()) &&
         (!spec.has_tensor_parallel() || spec.tensor_parallel() == plan.tensor_parallel()) &&
         (!spec.has_recompute() || spec.recompute() == plan.recompute()) &&
         (!spec.has_shard_optimizer() || spec.shard_optimizer() == plan.shard_optimizer()) &&
         (!spec.has_offload_optimizer() || spec.offload_optimizer() == plan.offload_optimizer()) &&
         (!spec.has_max_devices() || spec.max_devices() >= plan.devices_size()) &&
         (!spec.has_micro_batch_tokens() ||
          std::all_of(plan.devices().begin(), plan.devices().end(), same_budget));
}

// Another build may have made the plan, and may have read the same files into other rows.
bool takes_every_row(const v1::Plan& plan, const v1::PreparedJob& job) {
  int64_t shares = 0;
  for (const v1::DevicePlan& part : plan.devices()) {
    if (part.micro_batch_tokens() < longest_row(job.data())) return false;
    shares += part.batch_share();
  }
  return shares >= full_batch_rows(job) * plan.tensor_parallel();
}

// The same plan, sized afresh, if each rank finds a device like its old one with room for it. A
// rank keeps its position if it can, and the neediest choose first.
std::optional<v1::Plan> moved_to(std::span<const v1::Device> devices, DryRuns& runs,
                                 v1::Plan plan) {
  std::vector<v1::DevicePlan*> parts;
  for (v1::DevicePlan& part : *plan.mutable_devices()) parts.push_back(&part);
  std::stable_sort(parts.begin(), parts.end(), [](const auto* a, const auto* b) {
    return a->planned_bytes() - a->snapshot_bytes() > b->planned_bytes() - b->snapshot_bytes();
  });
  const int count = std::ssize(devices);
  std::vector<bool> taken(count);
  for (v1::DevicePlan* part : parts) {
    const Budget budget{part->micro_batch_tokens(), part->micro_batch_rows()};
    const int64_t need = runs.rehearse(layout_of(plan), part->device(), budget).planned_bytes();
    int position = part->position() % count;
    for (int tried = 1; taken[position] || limit_in(layout_of(plan), devices[position]) < need ||
                        !computes_alike(devices[position], part->device()) ||
                        !computes_in(devices[position], layout_of(plan).compute_dtype);
         ++tried) {
      if (tried == count) return std::nullopt;
      position = (position + 1) % count;
    }
    taken[position] = true;
    v1::DevicePlan moved = runs.rehearse(layout_of(plan), devices[position], budget);
    moved.set_position(position);
    moved.set_batch_share(part->batch_share());
    moved.set_predicted_seconds(part->predicted_seconds());
    *part = std::move(moved);
  }
  if (!hosts_hold(plan, devices)) return std::nullopt;
  return plan;
}

// A plan does not record the devices that it left idle, so new ones show by being worth using.
bool uses_new_devices(const v1::Plan& fresh, const v1::Plan& previous) {
  const auto is_new = [&](const v1::DevicePlan& part) {
    return std::none_of(
        previous.devices().begin(), previous.devices().end(),
        [&](const v1::DevicePlan& old) { return computes_alike(old.device(), part.device()); });
  };
  return fresh.fits() && (fresh.devices_size() > previous.devices_size() ||
                          std::any_of(fresh.devices().begin(), fresh.devices().end(), is_new));
}

// How many of the devices can serve a precision, which may be "auto".
int count_able(const std::string& precision, std::span<const v1::Device> devices) {
  const DType compute_dtype = precision_named(precision).value_or(DType::kF32);
  return std::ranges::count_if(
      devices, [&](const v1::Device& device) { return computes_in(device, compute_dtype); });
}

std::string devices_needed_for(const std::string& precision) {
  const DType compute_dtype = precision_named(precision).value_or(DType::kF32);
  const int oldest = precision_of(compute_dtype).oldest_capability;
  return fmt::format("GPUs of compute capability {}.{} or more{}", oldest / 10, oldest % 10,
                     compute_dtype == DType::kBF16 ? ", or CPUs with AVX512-BF16 or AMX" : "");
}

}  // namespace

v1::Plan plan_job(const v1::PreparedJob& job, std::span<const v1::Device> devices) {
  const std::string& precision = job.job().precision();
  const int able = count_able(precision, devices);
  if (able == 0) {
    bad_input("precision: {} needs {}; use fp32 or auto", precision, devices_needed_for(precision));
  }
  DryRuns runs(job);
  check_pins(job, runs.config(), able);

  v1::Plan plan = search_layouts(runs, job.job(), devices);
  complete_plan(runs, devices.front(), plan);
  if (!plan.fits()) explain_refusal(runs, devices, plan);
  return plan;
}

v1::Plan plan_resumed_job(const v1::PreparedJob& job, std::span<const v1::Device> devices,
                          const v1::Plan& previous) {
  if (count_able(previous.precision(), devices) == 0) {
    bad_input("the job began in {} and must go on in it, which needs {}", previous.precision(),
              devices_needed_for(previous.precision()));
  }
  v1::PreparedJob same_precision = job;
  same_precision.mutable_job()->set_precision(previous.precision());
  v1::Plan fresh = plan_job(same_precision, devices);
  if (!previous.fits() || !takes_every_row(previous, job) || !pins_agree(job.job(), previous) ||
      uses_new_devices(fresh, previous)) {
    return fresh;
  }
  DryRuns runs(same_precision);
  std::optional<v1::Plan> kept = moved_to(devices, runs, previous);
  if (!kept) return fresh;
  kept->clear_notes();
  complete_plan(runs, devices.front(), *kept);
  if (layout_of(*kept) == layout_of(fresh)) *kept->mutable_notes() = fresh.notes();
  return std::move(*kept);
}

v1::Plan with_sample(v1::Plan plan, const v1::PreparedJob& job) {
  *plan.mutable_data()->mutable_sample() = job.data().sample();
  return plan;
}

}  // namespace berth
