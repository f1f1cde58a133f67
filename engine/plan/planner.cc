#include "engine/plan/planner.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/batch/row_order.h"
#include "engine/batch/split.h"
#include "engine/plan/advice.h"
#include "engine/plan/layout.h"
#include "engine/plan/sizer.h"

namespace berth {
namespace {

std::string why_devices_idle(const v1::PreparedJob& job, std::span<const v1::Device> devices,
                             int used) {
  if (job.job().has_data_parallel()) return "data_parallel says so";
  if (job.job().max_devices() == used) return "max_devices says so";
  if (full_batch_rows(job) == used) return "a batch has no more rows than that";
  if (!std::all_of(devices.begin(), devices.end(),
                   [&](const v1::Device& device) { return serves_precision(job.job(), device); })) {
    return "the others lack bf16, or are too small";
  }
  return "the others are too small to hold the model and a micro-batch";
}

}  // namespace

v1::Plan plan_job(const v1::PreparedJob& job, std::span<const v1::Device> devices) {
  v1::Plan plan = choose_layout(job, devices);
  *plan.mutable_data() = job.data();
  const int64_t rows = job.data().train_rows();
  plan.set_steps(rows > 0 ? RowOrder(job.job(), rows).total_steps() : job.job().max_steps());
  plan.set_parameters(Sizer(job, plan.precision()).parameters());
  plan.set_smallest_device(smallest_device(job, devices.front()));
  plan.mutable_notes()->MergeFrom(job.data().notes());
  plan.mutable_notes()->MergeFrom(job.notes());

  if (!plan.fits()) {
    explain_refusal(job, devices, plan);
  } else if (plan.devices_size() < std::ssize(devices)) {
    plan.add_notes(fmt::format("The job uses {} of the {} devices: {}.", plan.devices_size(),
                               devices.size(),
                               why_devices_idle(job, devices, plan.devices_size())));
  }
  return plan;
}

}  // namespace berth
