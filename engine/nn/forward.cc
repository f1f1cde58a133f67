#include "engine/nn/forward.h"

#include <algorithm>
#include <utility>

#include "common/units.h"

namespace berth {
namespace {

Hidden allocate_hidden(const Pass& pass, const TokenSet& tokens) {
  return {.tokens = tokens,
          .stream = pass.arena().tensor(DType::kF32, tokens.count(), pass.config.hidden_size),
          .x = pass.arena().tensor(pass.compute_dtype, tokens.count(), pass.config.hidden_size)};
}

// Room for the partial sums of a few layers, each of which would otherwise launch four more kernels
// to finish its own. A CPU has no launches to save.
int64_t deferred_sums_bytes(const Pass& pass) {
  if (pass.saves_memory || pass.device.traits().kind == DeviceKind::kCpu) return 0;
  const int64_t stream = pass.batch.shape.tokens * pass.config.hidden_size * size_of(DType::kF32);
  return std::min(6 * stream, 24 * kMiB);
}

// From about this length on, attention is a third of its layer's forward pass or more. Its result
// takes no more room than the layer's input.
bool is_worth_keeping_attended(const Pass& pass, int layer) {
  return pass.config.blocks[layer].attention.window == 0 &&
         pass.batch.shape.longest >= 3 * pass.config.hidden_size;
}

}  // namespace

Forward::Forward(const Model& model, const MicroBatch& batch, Mode mode)
    : model_(model),
      scope_(model.device().arena()),
      batch_(upload_batch(model.device(), batch, model.config())),
      pass_{.device = model.device(),
            .shards = model.shards(),
            .config = model.config(),
            .batch = batch_,
            .compute_dtype = model.options().parameters.compute_dtype,
            .drops = mode != Mode::kInference,
            .keeps = mode == Mode::kTraining,
            .saves_memory = model.options().recompute},
      lowest_(model.weights().lowest_trained_block()) {
  pass_.device.enter(Phase::kForward);
  Hidden all = allocate_hidden(pass_, batch_.all_tokens);
  Hidden picked = picks() ? allocate_hidden(pass_, batch_.picked_tokens) : Hidden{};
  const GatherRows pick{.out = picked.stream, .lookups = {{{all.stream, batch_.picked_indices}}}};
  model.await_weights_below(0);
  const EmbeddingWeights& embeddings = model.weights().embeddings;
  embeddings_ =
      embeddings_forward(embeddings.trains() ? pass_ : pass_.forgetting(), embeddings, all);
  relative_ = RelativePositions(pass_, model.weights().relative);
  convolution_ = Convolution(pass_, model.weights().convolution, all);

  const int last = static_cast<int>(model.config().blocks.size()) - 1;
  for (int layer = 0; layer < last; ++layer) {
    model.await_weights_below(layer + 1);
    take_layer(layer, all, all);
    if (layer == 0) convolution_.forward(pass_, all);
  }
  model.await_weights_below(last + 1);
  if (picks_early()) {
    pass_.device.run(pick);
    pass_.device.run(Copy{.out = picked.x, .in = picked.stream});
    take_layer(last, picked, all);
  } else {
    take_layer(last, all, all);
    if (last == 0) convolution_.forward(pass_, all);
    if (picks()) pass_.device.run(pick);
  }
  output_ = picks() ? Hidden{picked.tokens, picked.stream} : Hidden{all.tokens, all.stream};
  if (pools()) {
    const TokenSet& texts = batch_.picked_tokens;
    final_states_ = all.stream;
    output_ = {texts, pass_.arena().tensor(DType::kF32, texts.count(), pass_.config.pooled_size())};
    for (const PoolRows& op : pooling_ops(output_.stream)) pass_.device.run(op);
  }
  pass_.device.enter(Phase::kHead);
}

std::vector<PoolRows> Forward::pooling_ops(Tensor pooled) const {
  const int64_t width = final_states_.cols;
  std::vector<PoolRows> ops;
  ops.reserve(model_.config().pooling.size());
  for (const Pooling pooling : model_.config().pooling) {
    ops.push_back({pooled.slice_cols(std::ssize(ops) * width, width), final_states_,
                   batch_.all_tokens.offsets, pooling});
  }
  return ops;
}

// Where the head reads one token of each text, the last layer needs the others only as keys and
// values. Picking that token early saves five sixths of the layer's work.
bool Forward::picks_early() const {
  const ModelSpec& config = model_.config();
  return picks() && config.blocks.back().placement == NormPlacement::kPostNorm &&
         (!config.convolution || config.blocks.size() > 1);
}

// Runs it, and keeps what the backward pass will need.
void Forward::take_layer(int layer, Hidden& queries, Hidden& context) {
  if (!pass_.keeps || layer < lowest_) {
    run_layer(pass_.forgetting(), layer, queries, context);
    return;
  }
  const ModelWeights& w = model_.weights();
  const Norm& pre_norm = w.blocks[layer].attention.norms.pre;
  if (layer == lowest_ && pre_norm.gamma.trains() && !w.embeddings.trains()) {
    lowest_pre_norm_ = pre_norm_forward(pass_, pre_norm, context);
  }
  if (model_.options().recompute && layer + 1 < std::ssize(w.blocks)) {
    layers_.emplace_back(run_layer_forgetting(layer, context));
  } else {
    layers_.emplace_back(run_layer(pass_, layer, queries, context));
  }
}

Forward::LayerSaved Forward::run_layer(const Pass& pass, int layer, Hidden& queries,
                                       const Hidden& context, const Attended& attended) const {
  const BlockWeights& w = model_.weights().blocks[layer];
  return {attention_forward(pass, w.attention, layer, relative_, queries, context, attended),
          mlp_forward(pass, w.mlp, layer, queries)};
}

Forward::LayerInput Forward::run_layer_forgetting(int layer, Hidden& hidden) const {
  const auto copy_of = [&](const Tensor& tensor) {
    const Tensor copy = pass_.arena().like(tensor);
    pass_.device.run(Copy{.out = copy, .in = tensor});
    return copy;
  };
  LayerInput input{
      copy_of(hidden.stream),
      model_.weights().blocks[layer].attention.norms.pre.present() ? copy_of(hidden.x) : Tensor{}};
  if (is_worth_keeping_attended(pass_, layer)) {
    input.attended = reserve_attended(pass_, layer, hidden.x.rows);
  }
  run_layer(pass_.forgetting(), layer, hidden, hidden, input.attended);
  input.attended.is_known = input.attended.out.present();
  return input;
}

// Dropout is keyed, so a layer that is run again gives the very bits that it gave before.
Forward::LayerSaved Forward::recall_layer(int layer) const {
  if (const auto* kept = std::get_if<LayerSaved>(&layers_[layer - lowest_])) return *kept;
  const auto& input = std::get<LayerInput>(layers_[layer - lowest_]);
  Hidden hidden{batch_.all_tokens, input.stream, input.x};
  if (!hidden.x.present()) {
    hidden.x = pass_.arena().tensor(pass_.compute_dtype, input.stream.rows, input.stream.cols);
    pass_.device.run(Copy{.out = hidden.x, .in = hidden.stream});
  }
  return run_layer(pass_, layer, hidden, hidden, input.attended);
}

void Forward::backward(Tensor d_output, const BackwardTurn& turn) const {
  if (layers_.empty()) return pass_.device.enter(Phase::kNone);
  pass_.device.enter(Phase::kBackward);
  Pass pass = pass_;
  pass.accumulates = !turn.is_first;
  DeferredSums sums(pass.device, deferred_sums_bytes(pass));
  pass.sums = &sums;
  const ModelSpec& config = model_.config();
  const auto per_token = [&](DType dtype) {
    return pass.arena().tensor(dtype, batch_.shape.tokens, config.hidden_size);
  };
  const bool needs_x =
      pass.compute_dtype != DType::kF32 ||
      std::ranges::count(config.blocks, NormPlacement::kPreNorm, &BlockSpec::placement) > 0;
  HiddenGradient d_all{.stream = picks() || pools() ? per_token(DType::kF32) : d_output,
                       .x = needs_x ? per_token(pass.compute_dtype) : Tensor{}};

  const ModelWeights& weights = model_.weights();
  const bool to_embeddings = weights.embeddings.trains();
  const bool to_pre_norm = lowest_pre_norm_.normalized.present();
  const auto layer_backward = [&](int layer, HiddenGradient& d_queries) {
    const ArenaScope recalled(pass_.arena());
    const BlockWeights& w = weights.blocks[layer];
    const Tensor d_convolved = layer == 0 ? convolution_.backward_to_branch(pass, d_all) : Tensor{};
    const LayerSaved saved = recall_layer(layer);
    mlp_backward(pass, w.mlp, layer, saved.mlp, d_queries);
    if (turn.done) turn.done(w.mlp.first_element);
    attention_backward(pass, w.attention, layer, relative_, saved.attention, d_queries, d_all,
                       /*passes_down=*/layer > lowest_ || to_embeddings || to_pre_norm);
    if (turn.done) turn.done(w.attention.first_element);
    if (layer > 0) return;
    convolution_.backward_to_input(pass, d_convolved, to_embeddings ? d_all.stream : Tensor{});
  };
  int layer = static_cast<int>(config.blocks.size()) - 1;
  if (picks_early()) {
    HiddenGradient d_picked{d_output};
    layer_backward(layer--, d_picked);
  } else if (picks()) {
    unpick(pass, d_all.stream, d_output);
  } else if (pools()) {
    batch_.all_tokens.clear_padding(pass.device, d_all.stream);
    bool adds = false;
    for (const PoolRows& part : pooling_ops(d_output)) {
      pass.device.run(PoolRowsBackward{d_all.stream, part.out, part.x, part.offsets, part.pooling,
                                       std::exchange(adds, true)});
    }
  }
  for (; layer >= lowest_; --layer) layer_backward(layer, d_all);
  if (to_pre_norm) {
    pre_norm_backward(pass, weights.blocks[lowest_].attention.norms.pre, lowest_pre_norm_, d_all);
  }
  if (to_embeddings) embeddings_backward(pass, weights.embeddings, embeddings_, d_all);
  sums.finish();
  pass_.device.enter(Phase::kNone);
}

}  // namespace berth
