#ifndef BERTH_ENGINE_DEVICES_SELF_CHECK_PROOF_H_
#define BERTH_ENGINE_DEVICES_SELF_CHECK_PROOF_H_

// What a card must show before it takes a job. docs/self-check.md describes it.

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

struct CardProof {
  FastPaths paths;  // Those that the card may use.
  std::vector<FailedPath> failed;
  TrialResult result;  // With those paths. Unless it has passed, the card takes no job.
};

// Keeps as many of the `wanted` paths as pass together. A sound card needs one trial.
CardProof find_sound_paths(FastPaths wanted, const std::function<TrialResult(FastPaths)>& trial);

// Tries the card with all the wanted paths. A pass is noted in the user's cache, with the paths
// that failed, and a failure erases that note. It holds until the machine restarts or the software
// changes.
CardProof prove_card_afresh(const CudaCard& card, FastPaths wanted);

// The same, but paths that the note has as failed stay off untried: one that hangs takes minutes.
CardProof prove_card(const CudaCard& card, FastPaths wanted);

// The same, but a card that has a note is not tried at all.
CardProof prove_card_once(const CudaCard& card, FastPaths wanted);

}  // namespace berth

#endif  // BERTH_ENGINE_DEVICES_SELF_CHECK_PROOF_H_
