#include "engine/devices/self_check/agreement.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "common/error.h"
#include "common/units.h"
#include "engine/devices/self_check/mirrored_backend.h"
#include "engine/devices/self_check/tiny_runs.h"
#include "kernels/cpu/backend.h"

namespace berth {
namespace {

constexpr int kWholeJobs = 2;
// The second step's loss shows the first one's update.
constexpr int kWholeSteps = 2;

// Rounding adds up over a whole step, and the CPU's is in fp32 throughout.
double step_tolerance(DType compute_dtype) {
  if (compute_dtype == DType::kBF16) return 0x1p-4;
  return compute_dtype == DType::kF16 ? 0x1p-7 : 1e-4;
}

// The largest difference, as a share of what is allowed. Throws if that is over 1.
double compare_figures(const char* what, const std::vector<double>& actual,
                       const std::vector<double>& expected, double tolerance) {
  double scale = 0;
  for (const double value : expected) scale = std::max(scale, std::abs(value));
  double closest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double share = std::abs(actual[i] - expected[i]) / (tolerance * scale);
    if (!(share <= 1)) {
      fail(ErrorKind::kSystem, "whole steps: {} {} is {:.6g}, and {:.6g} on the CPU", what, i + 1,
           actual[i], expected[i]);
    }
    closest = std::max(closest, share);
  }
  return closest;
}

// A GPU runs a step's layers op by op the first time, captures them as a graph the second, and
// replays that from then on. So the first run is partly direct, and its repeat is all replayed.
double compare_steps(const TinyJob& job, Device& tested, Device& cpu, DType compute_dtype) {
  const TinyResult expected = run_tiny_job(job, cpu, DType::kF32, kWholeSteps);
  const TinyResult actual = run_tiny_job(job, tested, compute_dtype, kWholeSteps);
  const double tolerance = step_tolerance(compute_dtype);
  const double closest =
      std::max({compare_figures("the loss of step", actual.losses, expected.losses, tolerance),
                compare_figures("the gradient's norm in step", actual.grad_norms,
                                expected.grad_norms, tolerance),
                compare_figures("output", actual.outputs, expected.outputs, tolerance)});
  if (run_tiny_job(job, tested, compute_dtype, kWholeSteps) != actual) {
    fail(ErrorKind::kSystem, "whole steps: the same steps again gave other bits");
  }
  return closest;
}

template <typename Check>
void for_each_job(std::span<const TinyJob> jobs, const Check& check) {
  for (const TinyJob& job : jobs) {
    try {
      check(job);
    } catch (const Error& error) {
      fail(ErrorKind::kSystem, "{}, {}", job.name, error.what());
    }
  }
}

// The workspaces of a GPU's libraries take most of it.
int64_t tiny_arena_bytes(const DeviceTraits& traits, DType compute_dtype) {
  Device dry(traits);
  for (const TinyJob& job : tiny_jobs(traits, compute_dtype))
    run_tiny_job(job, dry, compute_dtype, /*steps=*/1);
  return dry.arena().peak_bytes();
}

}  // namespace

Agreement compare_with_cpu(Backend& backend, DType compute_dtype) {
  constexpr int64_t kCpuArenaBytes = 16 * kMiB;
  const std::unique_ptr<Backend> plainest = open_cpu_backend(1, cpu_instruction_sets().back());
  Device cpu(*plainest, kCpuArenaBytes);
  const int64_t arena_bytes = tiny_arena_bytes(backend.traits(), compute_dtype);

  const std::vector<TinyJob> jobs = tiny_jobs(backend.traits(), compute_dtype);
  MirroredBackend mirror(backend, cpu);
  Device mirrored(mirror, arena_bytes);
  for_each_job(jobs, [&](const TinyJob& job) { run_tiny_job(job, mirrored, compute_dtype, 1); });
  Agreement agreement{.ops = static_cast<int>(mirror.ops_seen().count()),
                      .closest_op = mirror.closest_call()};

  Device direct(backend, arena_bytes);
  for_each_job(std::span(jobs).first(kWholeJobs), [&](const TinyJob& job) {
    agreement.closest_step =
        std::max(agreement.closest_step, compare_steps(job, direct, cpu, compute_dtype));
  });
  return agreement;
}

}  // namespace berth
