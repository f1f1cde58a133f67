#include "engine/nn/logits_head.h"

#include "engine/nn/linear.h"

namespace berth {

LogitsSaved logits_forward(const Pass& pass, const HeadWeights& w, const Hidden& states) {
  const ModelConfig& config = pass.config;
  const float rate =
      config.head == Head::kToken ? config.dropout.token_head : config.dropout.sequence_head;
  const auto dropped = [&](Tensor x, const Dropout& dropout) {
    const Tensor copy = pass.arena().like(x);
    pass.device.run(Copy{.out = copy, .in = x, .dropout = dropout});
    return copy;
  };
  LogitsSaved saved{
      .logits = pass.arena().tensor(DType::kF32, states.stream.rows, w.outputs.outputs()),
      .dense_input = states.stream,
      .activated = states.stream,
      .dropout = pass.dropout(states.tokens, head_site(config.layers), rate)};

  if (w.dense.present()) {
    if (config.family->sequence_head_drops_input) {
      saved.input_dropout = pass.dropout(states.tokens, head_input_site(config.layers), rate);
      saved.dense_input = dropped(states.stream, saved.input_dropout);
    }
    saved.activated = pass.arena().like(states.stream);
    linear_forward(pass.device, saved.activated, saved.dense_input, w.dense);
    pass.device.run(Activate{saved.activated, config.family->sequence_nonlinearity});
  }
  saved.dropped = dropped(saved.activated, saved.dropout);
  linear_forward(pass.device, saved.logits, saved.dropped, w.outputs);
  return saved;
}

void logits_backward(const Pass& pass, const HeadWeights& w, const LogitsSaved& saved,
                     Tensor d_logits, Tensor d_states) {
  Device& device = pass.device;
  const ArenaScope scratch(pass.arena());
  const Tensor d_activated = w.dense.present() ? pass.arena().like(d_states) : d_states;
  linear_backward(device, d_activated, d_logits, saved.dropped, w.outputs);
  device.run(Copy{.out = d_activated, .in = d_activated, .dropout = saved.dropout});
  if (!w.dense.present()) return;

  const Family& family = *pass.config.family;
  device.run(ActivateBackward{d_activated, saved.activated, family.sequence_nonlinearity});
  linear_backward(device, d_states, d_activated, saved.dense_input, w.dense);
  if (family.sequence_head_drops_input) {
    device.run(Copy{.out = d_states, .in = d_states, .dropout = saved.input_dropout});
  }
}

}  // namespace berth
