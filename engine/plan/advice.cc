#include "engine/plan/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <vector>

#include "common/units.h"
#include "engine/batch/split.h"
#include "engine/plan/cards.h"
#include "engine/plan/layout.h"
#include "engine/plan/sizer.h"

namespace berth {
namespace {

// For as many devices like this one as the job pins, or for one. Fewer CPU ranks have more threads
// each, and so more scratch.
int64_t least_mebibytes(const v1::PreparedJob& job, v1::Device device) {
  device.set_threads(device.machine_cores() / std::max(1, job.job().data_parallel()));
  Sizer sizer(job, best_precision(job.job(), device));
  return ceil_div(sizer.least_bytes(device), kMiB);
}

// "cpu has 1.00 GiB", with equal devices counted together.
std::string describe_limits(const v1::Plan& plan) {
  std::map<std::pair<int64_t, std::string>, int, std::greater<>> counts;
  for (const v1::DevicePlan& device : plan.devices())
    ++counts[{device.limit_bytes(), device.name()}];
  std::vector<std::string> clauses;
  for (const auto& [kind, count] : counts) {
    const auto& [limit, name] = kind;
    clauses.push_back(count == 1
                          ? fmt::format("{} has {}", name, format_bytes(limit))
                          : fmt::format("{} × {} have {} each", count, name, format_bytes(limit)));
  }
  return fmt::to_string(fmt::join(clauses, ", "));
}

v1::PreparedJob truncated_to(v1::PreparedJob job, int32_t length) {
  v1::DataSummary& data = *job.mutable_data();
  for (v1::LengthStats* rows : {data.mutable_train_lengths(), data.mutable_validation_lengths()}) {
    rows->set_longest(std::min(rows->longest(), length));
    rows->set_shortest(std::min(rows->shortest(), length));
  }
  return job;
}

// The greatest max_length at which the job fits, or 0 if no useful one does.
int32_t longest_fitting_length(const v1::PreparedJob& job, std::span<const v1::Device> devices) {
  constexpr int32_t kShortestUseful = 16;
  int32_t fitting = kShortestUseful - 1;
  int32_t too_long = longest_row(job.data());
  while (fitting + 1 < too_long) {
    const int32_t length = (fitting + too_long) / 2;
    (choose_layout(truncated_to(job, length), devices).fits() ? fitting : too_long) = length;
  }
  return fitting < kShortestUseful ? 0 : fitting;
}

void suggest_removing_pins(const v1::PreparedJob& job, std::span<const v1::Device> devices,
                           v1::Plan& plan) {
  std::vector<std::string> pins;
  if (job.job().has_micro_batch_tokens()) pins.emplace_back("micro_batch_tokens");
  if (job.job().has_data_parallel()) pins.emplace_back("data_parallel");
  v1::PreparedJob unpinned = job;
  unpinned.mutable_job()->clear_micro_batch_tokens();
  unpinned.mutable_job()->clear_data_parallel();
  if (!pins.empty() && choose_layout(unpinned, devices).fits()) {
    plan.add_suggestions(fmt::format("Without {}, it fits these devices with the same result.",
                                     fmt::join(pins, " and ")));
  }
}

}  // namespace

std::string smallest_device(v1::PreparedJob job, const v1::Device& like) {
  job.mutable_job()->clear_data_parallel();
  if (like.kind() == "cpu") return fmt::format("cpu@{}MiB", least_mebibytes(job, like));
  for (const KnownCard& card : known_cards()) {
    const v1::Device device = device_of_card(card);
    if (serves_precision(job.job(), device) &&
        least_mebibytes(job, device) * kMiB <= device.limit_bytes()) {
      return device.name();
    }
  }
  return "";
}

void explain_refusal(const v1::PreparedJob& job, std::span<const v1::Device> devices,
                     v1::Plan& plan) {
  const v1::DevicePlan* nearest = nullptr;
  for (const v1::DevicePlan& device : plan.devices()) {
    if (fits_its_device(device)) continue;
    if (nearest == nullptr || device.limit_bytes() > nearest->limit_bytes()) nearest = &device;
  }
  plan.set_refusal(fmt::format(
      "The job does not fit: it needs {} on each device that it uses ({} for the weights, their "
      "gradients and the optimizer, and {} for a micro-batch of {} tokens), but {}. That is {} too "
      "little.",
      format_bytes(nearest->planned_bytes()),
      format_bytes(nearest->planned_bytes() - nearest->activation_bytes()),
      format_bytes(nearest->activation_bytes()), nearest->micro_batch_tokens(),
      describe_limits(plan), format_bytes(nearest->planned_bytes() - nearest->limit_bytes())));

  suggest_removing_pins(job, devices, plan);
  const v1::Device& like = nearest->device();
  const int ranks = job.job().data_parallel();
  const std::string count = ranks > 1 ? fmt::format("{}x", ranks) : "";
  plan.add_suggestions(fmt::format("It fits --devices {}{}@{}MiB, where that much is free.", count,
                                   like.kind(), least_mebibytes(job, like)));
  if (like.kind() == "cuda" && ranks <= 1 && !plan.smallest_device().empty()) {
    plan.add_suggestions(fmt::format("It fits one whole {}.", plan.smallest_device()));
  }
  if (const int32_t length = longest_fitting_length(job, devices)) {
    plan.add_suggestions(fmt::format(
        "It fits these devices with max_length: {}, which cuts rows and so changes the result.",
        length));
  }
}

}  // namespace berth
