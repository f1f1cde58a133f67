#pragma once

// What a GPU must show before it takes a job. docs/gpu.md describes it.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/devices/self_check/trial.h"
#include "kernels/cuda/loader.h"

namespace berth {

struct FailedPath {
  std::string_view name;
  std::string why;
};

struct GpuProof {
  FastPaths paths;  // Those that the GPU may use.
  std::vector<FailedPath> failed;
  TrialResult result;  // With those paths. Unless it has passed, the GPU takes no job.
};

// Keeps as many of the `wanted` paths as pass together. A sound GPU needs one trial.
GpuProof find_sound_paths(FastPaths wanted, const std::function<TrialResult(FastPaths)>& trial);

// Tries the GPU with all the wanted paths. A pass is noted in the user's cache, with the paths
// that failed, and a failure erases that note. It holds until the machine restarts or the software
// changes.
GpuProof prove_gpu_afresh(const Gpu& gpu, FastPaths wanted);

// The same, but paths that the note has as failed stay off untried: one that hangs takes minutes.
GpuProof prove_gpu(const Gpu& gpu, FastPaths wanted);

// The same, but a GPU that has a note is not tried at all.
GpuProof prove_gpu_once(const Gpu& gpu, FastPaths wanted);

}  // namespace berth
