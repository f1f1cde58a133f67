#include "engine/nn/sublayers.h"

#include <optional>

namespace berth {
namespace {

// Unless the pass keeps it, frees what a sublayer would have kept for its backward pass.
std::optional<ArenaScope> discard_unless_kept(const Pass& pass) {
  if (pass.keeps) return std::nullopt;
  return std::optional<ArenaScope>(std::in_place, pass.arena());
}

LinearGradients weight_gradients(const Pass& pass, Tensor d_y, const Hidden& input) {
  return {.d_y = d_y,
          .x = input.x,
          .keys = pass.keys(input.tokens),
          .adds_to_weight = pass.accumulates};
}

// Directs the gradient of a sublayer's input to its pre-norm's result, or else to the stream
// itself. In 16 bits it then moves half the bytes, between shards too, by leaving the addition to
// the norm below.
LinearGradients passing_down(LinearGradients op, const SublayerNorms& norms, HiddenGradient& d,
                             bool is_lowest = false) {
  const bool has_16_bits = d.x.present() && d.x.dtype != DType::kF32;
  d.x_is_apart = norms.pre.present() || (has_16_bits && !is_lowest);
  op.d_x = d.x_is_apart ? d.x : d.stream;
  op.adds_to_d_x = !d.x_is_apart;
  return op;
}

Tensor reserve_branch_gradient(const Pass& pass, const HiddenGradient& d) {
  return d.x.present() ? d.x
                       : pass.arena().tensor(pass.compute_dtype, d.stream.rows, d.stream.cols);
}

NormSaved reserve_norm(const Pass& pass, Tensor like, const Dropout& dropout = {}) {
  return NormSaved::reserve(pass.arena(), pass.compute_dtype, like, dropout);
}

AddNorm norm_at(const Junction& junction, Tensor stream, Tensor out, const NormSaved& saved) {
  AddNorm op = junction.norm.forward(stream, saved);
  op.out = out;
  op.stream_keeps_sum = junction.is_pre_norm;
  return op;
}

// Absent where the backward pass is to draw the mask again.
Tensor reserve_mask_bits(const Pass& pass, const Attention& op) {
  const int64_t groups = cuda::mask_groups(op, pass.device.traits());
  if (groups == 0 || !pass.keeps || pass.saves_memory) return {};
  return pass.arena().tensor(DType::kI32, groups * op.heads, cuda::kMaskBitsWords * op.q.rows);
}

// Where a sublayer puts its output. The input may have to be kept for its reader's gradients.
Tensor reserve_output(const Pass& pass, const Hidden& hidden, const Linear& reader) {
  return pass.keeps && reader.trains() ? pass.arena().like(hidden.x) : hidden.x;
}

// How both sublayers end: x = stream = norm(stream + dropout(linear(inner))).
void close_sublayer(const Pass& pass, const Hidden& hidden, Tensor inner, const Linear& linear,
                    const Junction& junction, const NormSaved& saved) {
  const ArenaScope scratch(pass.arena());
  AddNorm op = norm_at(junction, hidden.stream, hidden.x, saved);
  op.branch = pass.arena().like(hidden.x);
  op.bias = linear.bias.value;
  linear.forward_without_bias(op.branch, inner, pass.keys(hidden.tokens));
  pass.device.run(op);
}

// Goes back through the norm, and through the branch's dropout and bias if there is a branch.
void norm_backward(const Pass& pass, const Junction& junction, const NormSaved& saved,
                   const HiddenGradient& d, Tensor d_branch = {}, Tensor d_bias = {}) {
  AddNormBackward op = junction.norm.backward(d.stream, saved);
  op.d_branch = d_branch;
  op.d_bias = d_bias;
  op.d_out = d.x_is_apart ? d.x : Tensor{};
  op.stream_kept_sum = junction.is_pre_norm;
  pass.sums->run(op);
}

// Queries, keys and values, or their gradients. One tensor holds all three side by side when the
// queries are the context; otherwise the queries, being fewer, stand apart.
struct Projections {
  // Picked queries stand apart even if they are all the tokens, or fewer could take more memory.
  Projections(const Pass& pass, const Linear& qkv, int64_t queries, int64_t context, bool apart) {
    const int64_t width = qkv.outputs() / 3;
    of_context = pass.arena().tensor(pass.compute_dtype, context, (apart ? 2 : 3) * width);
    if (apart) of_queries = pass.arena().tensor(pass.compute_dtype, queries, width);
    q = apart ? of_queries : of_context.slice_cols(0, width);
    k = of_context.slice_cols(of_context.cols - 2 * width, width);
    v = of_context.slice_cols(of_context.cols - width, width);
  }

  // The parts of the stacked weights that make each tensor.
  Linear context_weights(const Linear& qkv) const {
    return qkv.slice_outputs(of_queries.cols, of_context.cols);
  }
  Linear query_weights(const Linear& qkv) const { return qkv.slice_outputs(0, of_queries.cols); }

  // What rotary positions turn. A query that stands apart is at position 0, and so stays as it is.
  Tensor turned() const { return of_context.slice_cols(0, of_context.cols - v.cols); }

  Tensor of_context;
  Tensor of_queries;  // Absent unless they stand apart.
  Tensor q, k, v;
};

void scale_tokens(const Pass& pass, Tensor per_token) {
  if (pass.batch.token_scales.present()) {
    pass.device.run(ScaleRows{per_token, pass.batch.token_scales});
  }
}

}  // namespace

NormSaved pre_norm_forward(const Pass& pass, const Norm& norm, const Hidden& hidden) {
  const NormSaved saved = reserve_norm(pass, hidden.x);
  pass.device.run(norm_at({norm, /*is_pre_norm=*/true}, hidden.stream, hidden.x, saved));
  return saved;
}

void pre_norm_backward(const Pass& pass, const Norm& norm, const NormSaved& saved,
                       const HiddenGradient& d) {
  norm_backward(pass, {norm, /*is_pre_norm=*/true}, saved, d);
}

EmbeddingsSaved embeddings_forward(const Pass& pass, const EmbeddingWeights& w, Hidden& hidden) {
  const EmbeddingSpec& spec = pass.config.embeddings;
  const PackedBatch& batch = pass.batch;
  const auto discard = discard_unless_kept(pass);
  const Tensor sum = w.projection.present()
                         ? pass.arena().tensor(DType::kF32, hidden.x.rows, spec.size)
                         : hidden.stream;
  const EmbeddingsSaved saved{
      .norm = w.norm.present() ? reserve_norm(pass, sum) : NormSaved{},
      .exit = w.exit.norm.present() ? reserve_norm(pass, hidden.x) : NormSaved{},
      .dropout = pass.dropout(hidden.tokens, kEmbeddingSite, spec.dropout),
      .unprojected = sum};
  const auto lookup = [](const EmbeddingTable& table, Tensor indices) {
    return GatherRows::Lookup{table.rows.most_exact(), indices, table.first};
  };
  pass.device.run(GatherRows{.out = sum,
                             .lookups = {lookup(w.words, batch.ids), lookup(w.types, batch.types),
                                         lookup(w.positions, batch.positions)}});
  pass.shards.all_reduce(sum);
  scale_tokens(pass, sum);
  if (w.norm.present()) pass.device.run(norm_at({w.norm}, sum, {}, saved.norm));
  pass.device.run(Copy{.out = sum, .in = sum, .dropout = saved.dropout});
  if (w.projection.present()) w.projection.forward(hidden.stream, sum, pass.keys(hidden.tokens));
  if (w.exit.norm.present()) {
    pass.device.run(norm_at(w.exit, hidden.stream, hidden.x, saved.exit));
  } else {
    pass.device.run(Copy{.out = hidden.x, .in = hidden.stream});
  }
  return saved;
}

void embeddings_backward(const Pass& pass, const EmbeddingWeights& w, const EmbeddingsSaved& saved,
                         const HiddenGradient& d) {
  const EmbeddingSpec& spec = pass.config.embeddings;
  if (w.exit.norm.present()) norm_backward(pass, w.exit, saved.exit, d);
  // A projection's input is done with once its weight has its gradient.
  const Tensor d_sum = w.projection.present() ? saved.unprojected : d.stream;
  if (w.projection.present()) {
    w.projection.backward({d_sum, d.stream, saved.unprojected, pass.keys(pass.batch.all_tokens)});
  }
  if (!w.words.rows.trains()) return;
  pass.device.run(Copy{.out = d_sum, .in = d_sum, .dropout = saved.dropout});
  if (w.norm.present()) norm_backward(pass, {w.norm}, saved.norm, {d_sum});
  scale_tokens(pass, d_sum);

  const auto scatter = [&](const EmbeddingTable& table, Tensor indices, int32_t skip) {
    if (!table.rows.present()) return;
    pass.device.run(ScatterAddRows{table.rows.gradient, indices, d_sum, skip, table.first});
  };
  scatter(w.words, pass.batch.ids, spec.pad_token_id);
  scatter(w.types, pass.batch.types, -1);
  scatter(w.positions, pass.batch.positions, spec.first_position() - 1);
}

void unpick(const Pass& pass, Tensor d_all, Tensor d_picked) {
  pass.device.run(
      GatherRows{.out = d_all, .lookups = {{{d_picked, pass.batch.picked_numbers, 1}}}});
}

Attended reserve_attended(const Pass& pass, int layer, int64_t queries) {
  const int shards = pass.shards.size();
  return {pass.arena().tensor(pass.compute_dtype, queries, pass.config.hidden_size / shards),
          pass.arena().tensor(DType::kF32, queries,
                              pass.config.blocks[layer].attention.heads / shards)};
}

AttentionSaved attention_forward(const Pass& pass, const AttentionWeights& w, int layer,
                                 const RelativePositions& relative, Hidden& queries,
                                 const Hidden& context, Attended attended) {
  const AttentionSpec& spec = pass.config.blocks[layer].attention;
  const auto discard = discard_unless_kept(pass);
  const Projections projected(pass, w.qkv, queries.x.rows, context.x.rows, &queries != &context);
  if (!attended.out.present()) attended = reserve_attended(pass, layer, queries.x.rows);
  const int32_t heads = spec.heads / pass.shards.size();
  Dropout dropout =
      pass.dropout(queries.tokens, probabilities_site(layer), spec.probabilities_dropout);
  dropout.first_head = heads * pass.shards.rank();
  AttentionSaved saved{.queries = queries,
                       .context = context,
                       .attention = {.out = attended.out,
                                     .log_sum_exp = attended.log_sum_exp,
                                     .q = projected.q,
                                     .k = projected.k,
                                     .v = projected.v,
                                     .query_offsets = queries.tokens.offsets,
                                     .key_offsets = context.tokens.offsets,
                                     .heads = heads,
                                     .longest = pass.batch.shape.longest,
                                     .dropout = dropout,
                                     .causal = spec.causal,
                                     .window = spec.window},
                       .norm = reserve_norm(pass, queries.x,
                                            pass.dropout(queries.tokens, attention_site(layer),
                                                         spec.output_dropout))};
  saved.attention.relative = relative.forward(pass, w.qkv, layer);
  saved.attention.mask_bits = reserve_mask_bits(pass, saved.attention);

  projected.context_weights(w.qkv).forward(projected.of_context, context.x,
                                           pass.keys(context.tokens));
  if (projected.of_queries.present()) {
    projected.query_weights(w.qkv).forward(projected.of_queries, queries.x,
                                           pass.keys(queries.tokens));
  }
  if (spec.rotary) pass.device.run(Rotate{projected.turned(), pass.batch.positions, w.frequencies});
  if (!attended.is_known) pass.device.run(saved.attention);
  queries.x = reserve_output(pass, queries, w.qkv);
  close_sublayer(pass, queries, saved.attention.out, w.out, w.norms.exit, saved.norm);
  return saved;
}

void attention_backward(const Pass& pass, const AttentionWeights& w, int layer,
                        const RelativePositions& relative, const AttentionSaved& saved,
                        HiddenGradient& d_queries, HiddenGradient& d_context, bool passes_down) {
  const AttentionSpec& spec = pass.config.blocks[layer].attention;
  const ArenaScope scratch(pass.arena());
  const Tensor d_branch = reserve_branch_gradient(pass, d_queries);
  const Tensor d_attended = pass.arena().like(saved.attention.out);
  const Projections d_projected(pass, w.qkv, saved.queries.x.rows, saved.context.x.rows,
                                &d_queries != &d_context);
  const RelativeTerms d_relative = relative.reserve_gradients(pass, w.qkv);

  norm_backward(pass, w.norms.exit, saved.norm, d_queries, d_branch, w.out.bias.gradient);
  LinearGradients d_out =
      weight_gradients(pass, d_branch, {.tokens = saved.queries.tokens, .x = saved.attention.out});
  d_out.d_x = d_attended;
  w.out.backward_without_bias(d_out);
  const auto stack = [&, width = d_projected.q.cols](int index) {
    return w.qkv.slice_outputs(index * width, width);
  };
  // Where the key's bias cancels, summing d_k would give only rounding noise, which an optimizer
  // magnifies, and which differs from plan to plan.
  const AttentionBackward op{
      .d_q = d_projected.q,
      .d_k = d_projected.k,
      .d_v = d_projected.v,
      .d_out = d_attended,
      .forward = saved.attention,
      .d_biases = {spec.rotary ? Tensor{} : stack(0).bias.gradient,
                   spec.rotary || spec.key_bias_cancels ? Tensor{} : stack(1).bias.gradient,
                   stack(2).bias.gradient},
      .d_relative = d_relative};
  // Relative terms bring scratch that may or may not fit among the deferred sums, so that a smaller
  // batch could need more memory. Disentangled ones also add to the same biases, below.
  if (pass.config.relative) {
    pass.device.run(op);
  } else {
    pass.sums->run(op);
  }
  if (spec.rotary) {
    pass.device.run(
        Rotate{d_projected.turned(), pass.batch.positions, w.frequencies, /*inverse=*/true});
    stack(0).backward_bias(d_projected.q);
    stack(1).backward_bias(d_projected.k);
  }

  if (d_projected.of_queries.present()) {
    const LinearGradients d = weight_gradients(pass, d_projected.of_queries, saved.queries);
    d_projected.query_weights(w.qkv).backward_without_bias(
        passes_down ? passing_down(d, w.norms, d_queries) : d);
  }
  if (passes_down && &d_queries != &d_context) unpick(pass, d_context.stream, d_queries.stream);
  const LinearGradients d = weight_gradients(pass, d_projected.of_context, saved.context);
  d_projected.context_weights(w.qkv).backward_without_bias(
      passes_down ? passing_down(d, w.norms, d_context, /*is_lowest=*/layer == 0) : d);
  relative.backward(pass, w.qkv, layer, d_relative);  // Last, as the calls above may set gradients.
}

MlpSaved mlp_forward(const Pass& pass, const MlpWeights& w, int layer, Hidden& hidden) {
  const MlpSpec& spec = pass.config.blocks[layer].mlp;
  const auto discard = discard_unless_kept(pass);
  const Dropout dropout = pass.dropout(hidden.tokens, mlp_site(layer), spec.dropout);
  MlpSaved saved{.input = hidden,
                 .expanded = pass.arena().tensor(pass.compute_dtype, hidden.x.rows, w.up.outputs()),
                 .norm = reserve_norm(pass, hidden.x, spec.gated ? Dropout{} : dropout)};
  hidden.x = reserve_output(pass, hidden, w.up);

  const ArenaScope scratch(pass.arena());
  const Tensor activated = pass.arena().tensor(pass.compute_dtype, hidden.x.rows, w.down.inputs());
  if (spec.gated) {
    w.up.forward(saved.expanded, saved.input.x, pass.keys(hidden.tokens));
    const auto first_column = static_cast<int32_t>(activated.cols * pass.shards.rank());
    saved.gate = {activated, saved.expanded, spec.gelu, dropout, first_column};
    pass.device.run(saved.gate);
  } else {
    w.up.forward_without_bias(saved.expanded, saved.input.x, pass.keys(hidden.tokens));
    pass.device.run(BiasGelu{activated, saved.expanded, w.up.bias.value, spec.gelu});
  }
  close_sublayer(pass, hidden, activated, w.down, w.norms.exit, saved.norm);
  return saved;
}

void mlp_backward(const Pass& pass, const MlpWeights& w, int layer, const MlpSaved& saved,
                  HiddenGradient& d) {
  const MlpSpec& spec = pass.config.blocks[layer].mlp;
  const TokenSet& tokens = saved.input.tokens;
  const ArenaScope scratch(pass.arena());
  const Tensor d_branch = reserve_branch_gradient(pass, d);
  const Tensor d_activated =
      pass.arena().tensor(pass.compute_dtype, d.stream.rows, w.down.inputs());

  norm_backward(pass, w.norms.exit, saved.norm, d, d_branch, w.down.bias.gradient);
  w.down.backward_without_bias({.d_x = d_activated, .d_y = d_branch, .keys = pass.keys(tokens)});
  // Either op leaves these two in the tensors that it is given.
  const Tensor activated = spec.gated ? d_activated : saved.expanded;
  const Tensor d_expanded = spec.gated ? saved.expanded : d_activated;
  if (spec.gated) {
    GatedGeluBackward op{saved.gate};
    op.forward.out = d_activated;
    pass.device.run(op);
    w.up.backward_bias(d_expanded);
  } else {
    pass.sums->run(BiasGeluBackward{d_activated, saved.expanded, w.up.bias.gradient,
                                    w.up.bias.value, spec.gelu});
  }
  w.down.backward_without_bias(
      weight_gradients(pass, d_branch, {.tokens = tokens, .x = activated}));
  w.up.backward_without_bias(
      passing_down(weight_gradients(pass, d_expanded, saved.input), w.norms, d));
}

}  // namespace berth
