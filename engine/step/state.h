#pragma once

// What a trainer has learnt, as whole fp32 tensors that know nothing of its layout. Frozen weights
// are no part of it. Every rank makes the same calls, between steps, and only rank 0 sees the
// values. Only a snapshot takes memory from the arena.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/hf/safetensors.h"
#include "engine/nn/whole_tensors.h"
#include "engine/step/trainer.h"

namespace berth {

enum class StatePart {
  kWeights,    // Under their Hugging Face names, and adapters under PEFT's.
  kOptimizer,  // Under "<weight's name>.<statistic's name>"; and any weights of the loss's own.
};

std::vector<StateTensor> list_state(const Trainer& trainer, StatePart part);

// On rank 0, `sink` gets the listed tensors' pieces in order.
using StateSink = std::function<void(const std::string& name, std::span<const float> piece)>;
void export_state(const Trainer& trainer, StatePart part, const StateSink& sink);

// On rank 0, `source` is asked for the listed tensors' pieces in order.
using StateSource =
    std::function<void(const std::string& name, int64_t first, std::span<float> piece)>;
void import_state(Trainer& trainer, StatePart part, const StateSource& source);

// Sets every weight that trains, from a source that each rank has for itself.
using WeightSource = std::function<PieceSource(const NamedParameter&)>;
void set_weights(Trainer& trainer, const WeightSource& source_of);

// A copy of the whole state as it was after some step, which rank 0 can export while training goes
// on. It lies on each rank of the first replica, since a gather leaves every shard with all of it.
class Snapshot {
 public:
  // What it takes from the arena of such a rank.
  static int64_t bytes_for(const Trainer& trainer);

  // The memory is taken for good. The trainer must outlive the snapshot.
  explicit Snapshot(const Trainer& trainer);

  // Returns once the copy is made.
  void take();
  // As export_state, but on rank 0 alone, and on any one thread until the next take().
  void export_part(StatePart part, const StateSink& sink) const;

 private:
  const Trainer& trainer_;
  // Of the weights, then of each of the optimizer's groups. Row r is shard r's flat tensor.
  std::vector<Tensor> copies_;
};

}  // namespace berth
