#pragma once

// What a trainer has learnt, as whole fp32 tensors that know nothing of its layout. Every rank
// makes the same calls, between steps, and only rank 0 sees the values. It takes no memory from the
// arena.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/hf/safetensors.h"
#include "engine/step/trainer.h"

namespace berth {

enum class StatePart {
  kWeights,    // Under their Hugging Face names.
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

}  // namespace berth
