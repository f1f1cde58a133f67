#include "engine/plan/layout.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "common/error.h"
#include "engine/batch/split.h"
#include "engine/plan/sizer.h"

namespace berth {
namespace {

bool all_have_bf16(std::span<const v1::Device> devices) {
  return std::all_of(devices.begin(), devices.end(),
                     [](const v1::Device& device) { return device.compute_capability() >= 80; });
}

void check_pins(const v1::PreparedJob& job, std::span<const v1::Device> devices) {
  const v1::JobSpec& spec = job.job();
  if (!serves_precision(spec, devices)) {
    bad_input("precision: bf16 needs GPUs of compute capability 8.0 or more; use fp32 or auto");
  }
  if (spec.data_parallel() > std::ssize(devices)) {
    bad_input("data_parallel is {}, but there are only {} device(s)", spec.data_parallel(),
              devices.size());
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

}  // namespace

bool serves_precision(const v1::JobSpec& job, std::span<const v1::Device> devices) {
  return job.precision() != "bf16" || all_have_bf16(devices);
}

std::string choose_precision(const v1::JobSpec& job, std::span<const v1::Device> devices) {
  if (job.precision() != "auto") return job.precision();
  return all_have_bf16(devices) ? "bf16" : "fp32";
}

v1::Plan choose_layout(const v1::PreparedJob& job, std::span<const v1::Device> devices) {
  check_pins(job, devices);
  v1::Plan plan;
  plan.set_precision(choose_precision(job.job(), devices));
  plan.set_tensor_parallel(1);
  Sizer sizer(job, plan.precision());

  std::vector<int> largest_first(devices.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::stable_sort(largest_first.begin(), largest_first.end(), [&](int a, int b) {
    return devices[a].limit_bytes() > devices[b].limit_bytes();
  });

  // Shares are equal, but for the remainder, which goes to the largest devices.
  const int64_t rows = full_batch_rows(job);
  const auto part_of = [&](int64_t place, int64_t ranks) {
    const int position = largest_first[place];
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

  const int64_t most = most_ranks(job, std::ssize(devices));
  const int64_t fewest = job.job().has_data_parallel() ? most : 1;
  int64_t ranks = most;
  while (ranks >= fewest && !all_fit(ranks)) --ranks;

  plan.set_fits(ranks >= fewest);
  plan.set_data_parallel(plan.fits() ? ranks : most);
  for (int64_t place = 0; place < (plan.fits() ? ranks : std::ssize(devices)); ++place) {
    *plan.add_devices() = part_of(place, plan.data_parallel());
  }
  std::sort(plan.mutable_devices()->begin(), plan.mutable_devices()->end(),
            [](const auto& a, const auto& b) { return a.position() < b.position(); });
  return plan;
}

}  // namespace berth
