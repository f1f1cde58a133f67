#include "engine/nn/sublayers.h"

#include <optional>

#include "engine/nn/linear.h"

namespace berth {
namespace {

// Unless the pass keeps it, frees what a sublayer would have kept for its backward pass.
std::optional<ArenaScope> discard_unless_kept(const Pass& pass) {
  if (pass.keeps) return std::nullopt;
  return std::optional<ArenaScope>(std::in_place, pass.arena());
}

// Takes d_y·weight, summed over the shards, as the gradient of the sublayer's input. Where that
// joins the stream's gradient only the first shard adds to what was there, so the sum counts it
// once.
void pass_gradient_down(const Pass& pass, const HiddenGradient& d, Tensor d_y, const Linear& w) {
  const Tensor d_x = d.x.present() ? d.x : d.stream;
  input_gradient(pass.device, d_x, d_y, w, /*add=*/!d.x.present() && pass.shards.rank() == 0);
  pass.shards.all_reduce(d_x);
}

NormSaved reserve_norm(const Pass& pass, const Hidden& hidden, const Dropout& dropout,
                       bool ends_model = false) {
  return {.normalized = pass.arena().like(hidden.x),
          .inverse_std = pass.arena().tensor(DType::kF32, 1, hidden.x.rows),
          .dropout = dropout,
          .stream_keeps_sum = pass.config.family->norm_first && !ends_model};
}

AddNorm norm_of(const Pass& pass, Tensor stream, Tensor out, const Norm& norm,
                const NormSaved& saved) {
  return {.stream = stream,
          .out = out,
          .normalized = saved.normalized,
          .inverse_std = saved.inverse_std,
          .gamma = norm.gamma.value,
          .beta = norm.beta.value,
          .epsilon = pass.config.norm_epsilon,
          .stream_keeps_sum = saved.stream_keeps_sum};
}

// Where a sublayer puts its output. The input may have to be kept for the weights' gradients.
Tensor reserve_output(const Pass& pass, const Hidden& hidden) {
  return pass.keeps ? pass.arena().like(hidden.x) : hidden.x;
}

// How both sublayers end: out = stream = norm(stream + dropout(linear(inner))).
void close_sublayer(const Pass& pass, Tensor stream, Tensor out, Tensor inner, const Linear& linear,
                    const Norm& norm, const NormSaved& saved) {
  const ArenaScope scratch(pass.arena());
  const Tensor branch = pass.arena().like(out);
  multiply(pass.device, branch, inner, linear);
  pass.shards.all_reduce(branch);
  AddNorm op = norm_of(pass, stream, out, norm, saved);
  op.branch = branch;
  op.bias = linear.bias.value;
  op.dropout = saved.dropout;
  pass.device.run(op);
}

// Goes back through the norm, and through the branch's dropout and bias if there is a branch.
void norm_backward(const Pass& pass, const Norm& norm, const NormSaved& saved,
                   const HiddenGradient& d, Tensor d_branch = {}, Tensor d_bias = {}) {
  pass.device.run(AddNormBackward{.d_stream = d.stream,
                                  .d_branch = d_branch,
                                  .d_bias = d_bias,
                                  .d_gamma = norm.gamma.gradient,
                                  .d_beta = norm.beta.gradient,
                                  .normalized = saved.normalized,
                                  .inverse_std = saved.inverse_std,
                                  .dropout = d_branch.present() ? saved.dropout : Dropout{},
                                  .gamma = norm.gamma.value,
                                  .d_out = saved.stream_keeps_sum ? d.x : Tensor{}});
}

// Queries, keys and values, or their gradients. One tensor holds all three side by side when the
// queries are the context; otherwise the queries, being fewer, stand apart.
struct Projections {
  Projections(const Pass& pass, const Linear& qkv, int64_t queries, int64_t context) {
    const int64_t width = qkv.outputs() / 3;
    const bool apart = queries < context;
    of_context = pass.arena().tensor(pass.low, context, (apart ? 2 : 3) * width);
    if (apart) of_queries = pass.arena().tensor(pass.low, queries, width);
    q = apart ? of_queries : of_context.slice_cols(0, width);
    k = of_context.slice_cols(of_context.cols - 2 * width, width);
    v = of_context.slice_cols(of_context.cols - width, width);
  }

  // The parts of the stacked weights that make each tensor.
  Linear context_weights(const Linear& qkv) const {
    return qkv.slice_outputs(of_queries.cols, of_context.cols);
  }
  Linear query_weights(const Linear& qkv) const { return qkv.slice_outputs(0, of_queries.cols); }

  Tensor of_context;
  Tensor of_queries;  // Absent unless they stand apart.
  Tensor q, k, v;
};

}  // namespace

NormSaved embeddings_forward(const Pass& pass, const EmbeddingWeights& w, Hidden& hidden) {
  const PackedBatch& batch = pass.batch;
  const auto discard = discard_unless_kept(pass);
  const NormSaved saved = reserve_norm(
      pass, hidden, pass.dropout(hidden.tokens, kEmbeddingSite, pass.config.dropout.embeddings));
  const auto lookup = [](const EmbeddingTable& table, Tensor indices) {
    return GatherRows::Lookup{table.rows.value, indices, table.first};
  };
  pass.device.run(GatherRows{.out = hidden.stream,
                             .lookups = {lookup(w.words, batch.ids), lookup(w.types, batch.types),
                                         lookup(w.positions, batch.positions)}});
  pass.shards.all_reduce(hidden.stream);
  const Copy drop{.out = hidden.stream, .in = hidden.stream, .dropout = saved.dropout};
  if (saved.stream_keeps_sum) {
    pass.device.run(drop);
    pass.device.run(norm_of(pass, hidden.stream, hidden.x, w.norm, saved));
  } else {
    pass.device.run(norm_of(pass, hidden.stream, {}, w.norm, saved));
    pass.device.run(drop);
    pass.device.run(Copy{.out = hidden.x, .in = hidden.stream});
  }
  return saved;
}

void embeddings_backward(const Pass& pass, const EmbeddingWeights& w, const NormSaved& saved,
                         const HiddenGradient& d) {
  const Copy drop{.out = d.stream, .in = d.stream, .dropout = saved.dropout};
  if (!saved.stream_keeps_sum) pass.device.run(drop);
  norm_backward(pass, w.norm, saved, d);
  if (saved.stream_keeps_sum) pass.device.run(drop);

  const auto scatter = [&](const EmbeddingTable& table, Tensor indices, int32_t skip) {
    if (!table.rows.value.present()) return;
    pass.device.run(ScatterAddRows{table.rows.gradient, indices, d.stream, skip, table.first});
  };
  scatter(w.words, pass.batch.ids, pass.config.pad_token_id);
  scatter(w.types, pass.batch.types, -1);
  scatter(w.positions, pass.batch.positions, pass.config.first_position() - 1);
}

AttentionSaved attention_forward(const Pass& pass, const AttentionWeights& w, int layer,
                                 Hidden& queries, const Hidden& context) {
  const ModelConfig& config = pass.config;
  const auto discard = discard_unless_kept(pass);
  const Projections projected(pass, w.qkv, queries.x.rows, context.x.rows);
  const int32_t heads = config.heads / pass.shards.size();
  Dropout dropout =
      pass.dropout(queries.tokens, probabilities_site(layer), config.dropout.probabilities);
  dropout.first_head = heads * pass.shards.rank();
  const AttentionSaved saved{
      .queries_x = queries.x,
      .context_x = context.x,
      .attention = {.out = pass.arena().like(projected.q),
                    .log_sum_exp = pass.arena().tensor(DType::kF32, queries.x.rows, heads),
                    .q = projected.q,
                    .k = projected.k,
                    .v = projected.v,
                    .query_offsets = queries.tokens.offsets,
                    .key_offsets = context.tokens.offsets,
                    .heads = heads,
                    .longest = pass.batch.shape.longest,
                    .dropout = dropout,
                    .causal = config.family->causal},
      .norm = reserve_norm(
          pass, queries,
          pass.dropout(queries.tokens, attention_site(layer), config.dropout.attention))};

  linear_forward(pass.device, projected.of_context, context.x, projected.context_weights(w.qkv));
  if (projected.of_queries.present()) {
    linear_forward(pass.device, projected.of_queries, queries.x, projected.query_weights(w.qkv));
  }
  queries.tokens.clear_filler(pass.device, saved.attention.out);
  pass.device.run(saved.attention);
  queries.x = reserve_output(pass, queries);
  close_sublayer(pass, queries.stream, queries.x, saved.attention.out, w.out, w.norm, saved.norm);
  return saved;
}

void attention_backward(const Pass& pass, const AttentionWeights& w, const AttentionSaved& saved,
                        const HiddenGradient& d_queries, const HiddenGradient& d_context) {
  Device& device = pass.device;
  const ArenaScope scratch(pass.arena());
  const Tensor d_branch = pass.arena().like(saved.queries_x);
  const Tensor d_attended = pass.arena().like(saved.attention.out);
  const Projections d_projected(pass, w.qkv, saved.queries_x.rows, saved.context_x.rows);

  norm_backward(pass, w.norm, saved.norm, d_queries, d_branch, w.out.bias.gradient);
  add_weight_gradient(device, w.out, d_branch, saved.attention.out);
  input_gradient(device, d_attended, d_branch, w.out);
  pass.batch.all_tokens.clear_filler(device, d_projected.of_context);
  device.run(AttentionBackward{.d_q = d_projected.q,
                               .d_k = d_projected.k,
                               .d_v = d_projected.v,
                               .d_out = d_attended,
                               .forward = saved.attention});

  // A key's bias shifts all of a query's scores alike, so its gradient is zero. Summing d_k would
  // give only rounding noise, which an optimizer magnifies, and which differs from plan to plan.
  const int64_t width = d_projected.q.cols;
  add_bias_gradient(device, w.qkv.slice_outputs(0, width), d_projected.q);
  add_bias_gradient(device, w.qkv.slice_outputs(2 * width, width), d_projected.v);
  if (d_projected.of_queries.present()) {
    const Linear query = d_projected.query_weights(w.qkv);
    add_weight_gradient(device, query, d_projected.of_queries, saved.queries_x);
    pass_gradient_down(pass, d_queries, d_projected.of_queries, query);
  }
  const Linear rest = d_projected.context_weights(w.qkv);
  add_weight_gradient(device, rest, d_projected.of_context, saved.context_x);
  pass_gradient_down(pass, d_context, d_projected.of_context, rest);
}

MlpSaved mlp_forward(const Pass& pass, const MlpWeights& w, int layer, Hidden& hidden) {
  const ModelConfig& config = pass.config;
  const auto discard = discard_unless_kept(pass);
  const MlpSaved saved{
      .x = hidden.x,
      .expanded = pass.arena().tensor(pass.low, hidden.x.rows, w.up.outputs()),
      .norm = reserve_norm(pass, hidden,
                           pass.dropout(hidden.tokens, mlp_site(layer), config.dropout.mlp),
                           /*ends_model=*/layer == config.layers - 1)};
  hidden.x = reserve_output(pass, hidden);

  const ArenaScope scratch(pass.arena());
  const Tensor activated = pass.arena().like(saved.expanded);
  multiply(pass.device, saved.expanded, saved.x, w.up);
  pass.device.run(BiasGelu{activated, saved.expanded, w.up.bias.value, config.gelu});
  close_sublayer(pass, hidden.stream, hidden.x, activated, w.down, w.norm, saved.norm);
  return saved;
}

void mlp_backward(const Pass& pass, const MlpWeights& w, const MlpSaved& saved,
                  const HiddenGradient& d) {
  Device& device = pass.device;
  const ArenaScope scratch(pass.arena());
  const Tensor d_branch = pass.arena().like(saved.x);
  const Tensor d_expanded = pass.arena().like(saved.expanded);

  norm_backward(pass, w.norm, saved.norm, d, d_branch, w.down.bias.gradient);
  input_gradient(device, d_expanded, d_branch, w.down);
  device.run(BiasGeluBackward{.d = d_expanded,
                              .x = saved.expanded,
                              .d_bias = w.up.bias.gradient,
                              .bias = w.up.bias.value,
                              .form = pass.config.gelu});
  const Tensor activated = saved.expanded;  // That op has just made it so.
  add_weight_gradient(device, w.down, d_branch, activated);
  add_weight_gradient(device, w.up, d_expanded, saved.x);
  pass_gradient_down(pass, d, d_expanded, w.up);
}

}  // namespace berth
