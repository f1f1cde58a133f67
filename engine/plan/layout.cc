#include "engine/plan/layout.h"

#include <algorithm>
#include <vector>

#include "common/error.h"
#include "engine/batch/split.h"
#include "engine/plan/sizer.h"

namespace berth {
namespace {

bool has_bf16(const v1::Device& device) { return device.compute_capability() >= 80; }

// The positions of the devices that can compute in that precision, the largest device first.
std::vector<int> candidates_for(const std::string& precision, std::span<const v1::Device> devices) {
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(devices); ++i) {
    if (precision != "bf16" || has_bf16(devices[i])) positions.push_back(i);
  }
  std::stable_sort(positions.begin(), positions.end(), [&](int a, int b) {
    return devices[a].limit_bytes() > devices[b].limit_bytes();
  });
  return positions;
}

void check_pins(const v1::PreparedJob& job, std::span<const v1::Device> devices) {
  const v1::JobSpec& spec = job.job();
  const int64_t able = std::ssize(candidates_for(spec.precision(), devices));
  if (able == 0) {
    bad_input("precision: bf16 needs GPUs of compute capability 8.0 or more; use fp32 or auto");
  }
  if (spec.data_parallel() > able) {
    bad_input("data_parallel is {}, but only {} device(s) can run this job", spec.data_parallel(),
              able);
  }
  if (spec.has_max_devices() && spec.data_parallel() > spec.max_devices()) {
    bad_input("data_parallel is {}, but max_devices is {}", spec.data_parallel(),
              spec.max_devices());
  }
  if (spec.has_micro_batch_tokens() && spec.micro_batch_tokens() < longest_row(job.data())) {
    bad_input("micro_batch_tokens is {}, but the longest row has {} tokens; raise it, or remove it",
              spec.micro_batch_tokens(), longest_row(job.data()));
  }
}

int64_t most_ranks(const v1::PreparedJob& job, int64_t devices) {
  const v1::JobSpec& spec = job.job();
  if (spec.has_data_parallel()) return spec.data_parallel();
  const int64_t useful = std::min(devices, full_batch_rows(job));
  return spec.has_max_devices() ? std::min<int64_t>(useful, spec.max_devices()) : useful;
}

v1::Plan layout_in(const std::string& precision, const v1::PreparedJob& job,
                   std::span<const v1::Device> devices) {
  const std::vector<int> candidates = candidates_for(precision, devices);
  Sizer sizer(job, precision);

  // Shares are equal, but for the remainder, which goes to the largest devices.
  const int64_t rows = full_batch_rows(job);
  const auto part_of = [&](int64_t place, int64_t ranks) {
    const int position = candidates[place];
    v1::DevicePlan part =
        sizer.size_for(devices[position], rows / ranks + (place < rows % ranks ? 1 : 0));
    part.set_position(position);
    return part;
  };
  const auto all_fit = [&](int64_t ranks) {
    int64_t place = ranks - 1;
    while (place >= 0 && fits_its_device(part_of(place, ranks))) --place;
    return place < 0;
  };

  const int64_t most = most_ranks(job, std::ssize(candidates));
  const int64_t fewest = job.job().has_data_parallel() ? most : 1;
  int64_t ranks = most;
  while (ranks >= fewest && !all_fit(ranks)) --ranks;

  v1::Plan plan;
  plan.set_fits(ranks >= fewest);
  plan.set_precision(precision);
  plan.set_data_parallel(plan.fits() ? ranks : most);
  plan.set_tensor_parallel(1);
  for (int64_t place = 0; place < (plan.fits() ? ranks : std::ssize(candidates)); ++place) {
    *plan.add_devices() = part_of(place, plan.data_parallel());
  }
  std::sort(plan.mutable_devices()->begin(), plan.mutable_devices()->end(),
            [](const auto& a, const auto& b) { return a.position() < b.position(); });
  return plan;
}

}  // namespace

bool serves_precision(const v1::JobSpec& job, const v1::Device& device) {
  return job.precision() != "bf16" || has_bf16(device);
}

std::string best_precision(const v1::JobSpec& job, const v1::Device& device) {
  if (job.precision() != "auto") return job.precision();
  return has_bf16(device) ? "bf16" : "fp32";
}

v1::Plan choose_layout(const v1::PreparedJob& job, std::span<const v1::Device> devices) {
  check_pins(job, devices);
  if (job.job().precision() != "auto") return layout_in(job.job().precision(), job, devices);
  if (std::all_of(devices.begin(), devices.end(), has_bf16)) return layout_in("bf16", job, devices);

  // An old card that the job would not use anyway must not hold the others back.
  v1::Plan plan = layout_in("fp32", job, devices);
  if (std::all_of(plan.devices().begin(), plan.devices().end(),
                  [](const v1::DevicePlan& part) { return has_bf16(part.device()); })) {
    if (v1::Plan narrow = layout_in("bf16", job, devices); narrow.fits()) return narrow;
  }
  return plan;
}

}  // namespace berth
