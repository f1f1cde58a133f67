#pragma once

// Runs a ClassifierSpec. It is so little work that it is always done in fp32, and on every shard.

#include "engine/nn/sublayers.h"

namespace berth {

struct LogitsSaved {
  Tensor logits;  // f32 [tokens read, labels]
  Tensor keys;    // For a Linear.
  Tensor dense_input;
  // What its gradient needs: a GELU's input, or another activation's result.
  Tensor for_activation;
  NormSaved norm;
  Tensor dropped;
  Dropout input_dropout;
  Dropout dropout;
};

LogitsSaved logits_forward(const Pass& pass, const HeadWeights& w, const Hidden& states);
// Sets d_states.
void logits_backward(const Pass& pass, const HeadWeights& w, const LogitsSaved& saved,
                     Tensor d_logits, Tensor d_states);

}  // namespace berth
