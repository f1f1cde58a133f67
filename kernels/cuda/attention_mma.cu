// Attention on tensor cores, after FlashAttention-2. kernels/cuda/attention_block.cuh and
// attention_diagonal.cuh describe the kernels.
//
// Each of a block's four warps keeps 16 rows in registers, so no sum crosses a warp. Scores never
// leave registers either: they are rounded to 16 bits there, and become the left factor of the next
// product. Exponents are to the base 2, and constant factors are left to the end.

#include <cmath>
#include <numbers>

#include "kernels/cuda/attender.h"
#include "kernels/cuda/attention_block.cuh"
#include "kernels/cuda/attention_diagonal.cuh"
#include "kernels/cuda/attention_pipeline.cuh"
#include "kernels/cuda/fragments.cuh"
#include "kernels/cuda/reduce.cuh"

namespace berth::cuda::mma {
namespace {

static_assert(kThreads == kAttentionThreads && kBlockRows == kSummedAttentionRows);

constexpr float kLog2e = std::numbers::log2e_v<float>;
constexpr float kLn2 = std::numbers::ln2_v<float>;

template <Kind kKind, int kHead>
__device__ bool has_bias(const Attention& op) {
  return kKind == Kind::kGeneral && kHead == kBiasedHead && op.relative.bias.cols > 0;
}

__device__ Rows rows_of_warp(const AttentionBlock& block) {
  return {block.first + warp_row(), block.first + warp_row() + kWarpRows};
}

// Whether any of the warp's queries sees one of these keys. A warp that multiplies alone can skip
// the other tiles.
__device__ bool warp_sees(const AttentionBlock& block, Rows keys) {
  const Rows queries = rows_of_warp(block);
  return queries.begin < block.queries && block.reaches_any(queries, keys);
}

// Adds the relative bias to q·k, and hides the keys that a query does not see. Only a tile at the
// end of the keys, on a causal diagonal or at the edge of a window has any.
template <Unit kUnit, int kStep>
__device__ void place_keys(Sums<kUnit, kStep>& dots, const AttentionBlock& block,
                           const Attention& op, bool has_bias, int first_key) {
  if (has_bias) {
    dots.each([&](int half, int column, float& dot) {
      dot += block.bias(op, first_key + column - block.first - own_row(half));
    });
  }
  const Rows keys = {first_key, first_key + kStep};
  if (keys.end - 1 < block.keys && block.reaches_all(rows_of_warp(block), keys)) return;
  dots.each([&](int half, int column, float& dot) {
    if (!block.keys_of(block.first + own_row(half)).has(first_key + column)) dot = -INFINITY;
  });
}

// The same for transposed scores, where a row is a key. Neither end needs a mask, since queries
// past the last arrive as zeros and so add nothing, and keys past the last are never stored. But
// such a query must get no bias, which could make its weights infinite.
template <Unit kUnit, int kStep>
__device__ void place_queries(Sums<kUnit, kStep>& dots, const AttentionBlock& block,
                              const Attention& op, bool has_bias, int first_query) {
  if (has_bias) {
    dots.each([&](int half, int column, float& dot) {
      const float bias = block.bias(op, block.first + own_row(half) - first_query - column);
      dot += first_query + column < block.queries ? bias : 0;
    });
  }
  if (block.reaches_all({first_query, first_query + kStep}, rows_of_warp(block))) return;
  dots.each([&](int half, int column, float& dot) {
    if (!block.queries_of(block.first + own_row(half)).has(first_query + column)) dot = -INFINITY;
  });
}

// Applies dropout to a tile of weights, and keeps its mask if the op has room for that.
template <Unit kUnit, int kStep>
__device__ void drop_weights(Sums<kUnit, kStep>& weights, const AttentionBlock& block,
                             const Attention& op, const uint64_t (&mask_keys)[2], int first_key) {
  const uint32_t threshold = drop_threshold(op.dropout.rate);
  unsigned words[2] = {};
  weights.each([&](int half, int column, float& weight) {
    if (!is_dropped(mask_keys[half], first_key + column, threshold)) return;
    weight = 0;
    words[half] |= MaskBits::bit_of(column - own_column());
  });
  MaskBits* bits = block.mask_bits(op, first_key);
  if (bits == nullptr) return;
  unrolled<2>([&](int half) {
    const int query = block.first + own_row(half);
    if (query >= block.queries) return;
    uint16_t& word = bits[query].words[MaskBits::word_of(first_key + own_column())];
    if constexpr (kStep == 64) {
      word = words[half];
    } else {
      static_assert(kStep == 32);
      reinterpret_cast<uint8_t*>(&word)[first_key / kStep % 2] = words[half];
    }
  });
}

// The softmax is taken online: sums are kept relative to the largest score so far, and are scaled
// down when a larger one comes.
template <Unit kUnit, DType kType, int kHead, Kind kKind>
__global__ void __launch_bounds__(kThreads, Tuning<kUnit, kHead>::kForwardBlocks)
    attention(Attention op) {
  constexpr int kStep = Tuning<kUnit, kHead>::kForwardStep;
  const AttentionBlock block(op, kBlockRows, kKind);
  if (block.first >= block.queries) return;
  auto& pipeline = ForwardPipeline<kUnit, kHead>::of_block();
  auto& kept = pipeline.ends.kept[0];
  const auto fetch_keys = [&](auto& stage, int first) { stage.fetch_rows(block, op, first); };
  kept.fetch_rows(block.of_queries(op.q), block.first);
  const Rows keys = block.keys_seen(kStep);
  fetch_keys(pipeline.stages[0], keys.begin);
  block.clear_padding(op.out, op.query_offsets);
  const uint64_t mask_keys[2] = {block.mask_key_of(op.dropout, block.first + own_row(0)),
                                 block.mask_key_of(op.dropout, block.first + own_row(1))};
  await_fetches<kUnit>();
  const Kept<Tuning<kUnit, kHead>::kQueriesHome, kType, kHead> q(kept);

  const float to_exponent = block.scale * kLog2e;
  Sums<kUnit, kHead> out;
  float largest[2] = {kLowestScore, kLowestScore};
  float totals[2] = {};
  pipeline.stream(keys, fetch_keys, [&](auto& stage, int first_key) {
    if (kUnit == Unit::kWarp && !warp_sees(block, {first_key, first_key + kStep})) return;
    Sums<kUnit, kStep> weights;
    weights.find_dots(q, stage.k);
    weights.await();
    place_keys(weights, block, op, has_bias<kKind, kHead>(op), first_key);

    float peaks[2] = {-INFINITY, -INFINITY};
    float fades[2] = {};
    weights.each([&](int half, int, float dot) { peaks[half] = fmaxf(peaks[half], dot); });
    unrolled<2>([&](int half) {
      const float peak = fmaxf(largest[half], lanes_max<kRowLanes>(peaks[half]) * to_exponent);
      fades[half] = ptx::exp2(largest[half] - peak);
      largest[half] = peak;
      totals[half] *= fades[half];
    });
    out.each([&](int half, int, float& sum) { sum *= fades[half]; });
    weights.each([&](int half, int, float& weight) {
      weight = ptx::exp2(fmaf(weight, to_exponent, -largest[half]));
      totals[half] += weight;
    });
    if (op.dropout.rate > 0) drop_weights(weights, block, op, mask_keys, first_key);
    out.add_product(weights.template rounded<kType>(), stage.v);
    out.await();
  });
  if (rows_of_warp(block).begin >= block.queries) return;

  float factors[2] = {};
  unrolled<2>([&](int half) {
    const float total = lanes_sum<kRowLanes>(totals[half]);
    factors[half] = 1 / (total * (1 - op.dropout.rate));
    const int query = block.first + own_row(half);
    if (lane_index() % kRowLanes == 0 && query < block.queries) {
      block.statistic(op.log_sum_exp, query) = largest[half] * kLn2 + logf(total);
    }
  });
  out.each([&](int half, int, float& sum) { sum *= factors[half]; });
  out.template store<kType>(block.of_queries(op.out), block.first, kept);
}

// The lanes that share the query's row must call it together. Past the last query all is zero.
template <DType kType, int kHead>
__device__ QueryFacts gather_facts(const AttentionBlock& block, const AttentionBackward& op,
                                   int query) {
  QueryFacts facts = {};
  if (query < block.queries) {
    facts.mask_key = block.mask_key_of(op.forward.dropout, query);
    facts.log_sum_exp = block.statistic(op.forward.log_sum_exp, query);
    unrolled<ceil_div(kHead / 8, kRowLanes)>([&](int i) {
      const int chunk = i * kRowLanes + lane_index() % kRowLanes;
      if (chunk >= kHead / 8) return;
      facts.out_dot += dot<kType>(chunks_of(block.of_queries(op.forward.out), query)[chunk],
                                  chunks_of(block.of_queries(op.d_out), query)[chunk]);
    });
  }
  facts.out_dot = lanes_sum<kRowLanes>(facts.out_dot);
  return facts;
}

// The softmax's backward pass for one tile. `weights` comes as q·k and leaves as the weights that
// dropout kept, not yet scaled up. `d_scores` comes as d_out·v and leaves as the scores' gradient.
// The callbacks take an element's half and column. The mask is drawn again unless `has_bits`.
template <Unit kUnit, int kStep, typename FactsOf, typename KeyOf, typename BitOf>
__device__ void softmax_backward(Sums<kUnit, kStep>& weights, Sums<kUnit, kStep>& d_scores,
                                 float scale, float rate, FactsOf facts_of, KeyOf key_of,
                                 bool has_bits, BitOf bit_of) {
  const auto run = [&](float kept, auto is_dropped_at) {
    const auto visit = [&](int half, int column, float& weight, float& d_score) {
      const QueryFacts facts = facts_of(half, column);
      const float probability =
          ptx::exp2(fmaf(weight, scale * kLog2e, facts.log_sum_exp * -kLog2e));
      const bool dropped = is_dropped_at(half, column);
      weight = dropped ? 0 : probability;
      d_score = probability * ((dropped ? 0 : d_score) * kept - facts.out_dot);
    };
    weights.each(visit, d_scores);
  };
  if (rate == 0) return run(1, [](int, int) { return false; });
  if (has_bits) return run(1 / (1 - rate), bit_of);
  run(1 / (1 - rate), [&](int half, int column) {
    return is_dropped(facts_of(half, column).mask_key, key_of(half, column), drop_threshold(rate));
  });
}

// The same where a row is a query, with `mask` fetched for the block's.
template <Unit kUnit, int kStep>
__device__ void softmax_backward(Sums<kUnit, kStep>& weights, Sums<kUnit, kStep>& d_scores,
                                 const AttentionBlock& block, const Attention& op,
                                 const QueryFacts (&facts)[2], const MaskTile<kBlockRows>& mask,
                                 int first_key) {
  softmax_backward(
      weights, d_scores, block.scale, op.dropout.rate, [&](int half, int) { return facts[half]; },
      [&](int, int column) { return first_key + column; },
      block.mask_bits(op, first_key) != nullptr,
      [&](int half, int column) {
        const unsigned word =
            mask.rows[own_row(half)].words[MaskBits::word_of(first_key + own_column())];
        return (word / MaskBits::bit_of(first_key) & MaskBits::bit_of(column - own_column())) != 0;
      });
}

template <DType kType, int kHead>
__device__ auto values_in(Tile<kBlockRows, kHead>& tile) {
  return [&tile](int row, int col) { return widen(kType, tile.at(0, row, col / 8)[col % 8]); };
}

template <Unit kUnit, DType kType, int kHead, Kind kKind>
__global__ void __launch_bounds__(kThreads, Tuning<kUnit, kHead>::kQueriesBlocks)
    query_gradients(AttentionBackward op, BackwardScratch scratch) {
  constexpr int kStep = Tuning<kUnit, kHead>::kQueriesStep;
  const Attention& forward = op.forward;
  const AttentionBlock block(forward, kBlockRows, kKind);
  if (block.first >= block.queries) return;
  auto& pipeline = QueryPipeline<kUnit, kHead>::of_block();
  auto& kept = pipeline.ends.kept;
  const auto fetch_keys = [&](auto& stage, int first) {
    stage.fetch_rows(block, forward, first);
    stage.mask.fetch_rows(block, forward, block.first, first);
  };
  kept[0].fetch_rows(block.of_queries(forward.q), block.first);
  kept[1].fetch_rows(block.of_queries(op.d_out), block.first);
  const Rows keys = block.keys_seen(kStep);
  fetch_keys(pipeline.stages[0], keys.begin);
  QueryFacts facts[2] = {};
  unrolled<2>([&](int half) {
    const int query = block.first + own_row(half);
    facts[half] = gather_facts<kType, kHead>(block, op, query);
    if (lane_index() % kRowLanes == 0 && query < block.queries) {
      block.of_queries(scratch.facts)[query] = facts[half];
    }
  });
  await_fetches<kUnit>();
  const Kept<Tuning<kUnit, kHead>::kQueriesHome, kType, kHead> q(kept[0]), d_out(kept[1]);

  Sums<kUnit, kHead> d_q;
  pipeline.stream(keys, fetch_keys, [&](auto& stage, int first_key) {
    if (kUnit == Unit::kWarp && !warp_sees(block, {first_key, first_key + kStep})) return;
    Sums<kUnit, kStep> weights, d_scores;
    weights.find_dots(q, stage.k);
    d_scores.find_dots(d_out, stage.v);
    weights.await();
    d_scores.await();
    place_keys(weights, block, forward, has_bias<kKind, kHead>(forward), first_key);
    softmax_backward(weights, d_scores, block, forward, facts, stage.mask, first_key);
    d_q.add_product(d_scores.template rounded<kType>(), stage.k);
    d_q.await();
  });
  d_q.each([&](int, int, float& sum) { sum *= block.gradient_scale(); });
  d_q.template store<kType>(block.of_queries(op.d_q), block.first, kept[0]);
  __syncthreads();
  block.finish_gradient(op.d_q, forward.query_offsets, scratch.q_sums, values_in<kType>(kept[0]));
}

// Its scores are transposed: a row is a key.
template <Unit kUnit, DType kType, int kHead, Kind kKind>
__global__ void __launch_bounds__(kThreads, Tuning<kUnit, kHead>::kKeysBlocks)
    key_gradients(AttentionBackward op, BackwardScratch scratch) {
  constexpr int kStep = Tuning<kUnit, kHead>::kKeysStep;
  const Attention& forward = op.forward;
  const AttentionBlock block(forward, kBlockRows, kKind);
  if (block.first >= block.keys) return;
  auto& pipeline = KeyPipeline<kUnit, kHead>::of_block();
  auto& kept = pipeline.ends.kept;
  const auto fetch_queries = [&](auto& stage, int first) {
    stage.fetch_rows(block, op, scratch.facts, first);
  };
  kept[0].fetch_rows(block.of_keys(forward.k), block.first);
  kept[1].fetch_rows(block.of_keys(forward.v), block.first);
  const Rows queries = block.queries_seeing(kStep);
  fetch_queries(pipeline.stages[0], queries.begin);
  await_fetches<kUnit>();
  const Kept<Tuning<kUnit, kHead>::kKeysHome, kType, kHead> k(kept[0]), v(kept[1]);

  const Rows keys = rows_of_warp(block);
  const auto key_of = [&](int half, int) { return block.first + own_row(half); };
  Sums<kUnit, kHead> d_k, d_v;
  pipeline.stream(queries, fetch_queries, [&](auto& stage, int first) {
    const bool is_seen = keys.begin < block.keys && block.reaches_any({first, first + kStep}, keys);
    if (kUnit == Unit::kWarp && !is_seen) return;
    Sums<kUnit, kStep> weights, d_scores;
    weights.find_dots(k, stage.q);
    d_scores.find_dots(v, stage.d_out);
    weights.await();
    d_scores.await();
    place_queries(weights, block, forward, has_bias<kKind, kHead>(forward), first);
    softmax_backward(
        weights, d_scores, block.scale, forward.dropout.rate,
        [&](int, int column) { return stage.facts[column]; }, key_of,
        block.mask_bits(forward, block.first) != nullptr,
        [&](int half, int column) {
          const unsigned word = stage.mask.rows[column].words[MaskBits::word_of(key_of(0, 0))];
          return (word & MaskBits::bit_of(own_row(half))) != 0;
        });
    d_v.add_product(weights.template rounded<kType>(), stage.d_out);
    d_k.add_product(d_scores.template rounded<kType>(), stage.q);
    d_v.await();
    d_k.await();
  });
  const float scaled_up = 1 / (1 - forward.dropout.rate);
  d_k.each([&](int, int, float& sum) { sum *= block.gradient_scale(); });
  d_v.each([&](int, int, float& sum) { sum *= scaled_up; });
  d_k.template store<kType>(block.of_keys(op.d_k), block.first, kept[0]);
  d_v.template store<kType>(block.of_keys(op.d_v), block.first, kept[1]);
  __syncthreads();
  block.finish_gradient(op.d_k, forward.key_offsets, scratch.k_sums, values_in<kType>(kept[0]));
  block.finish_gradient(op.d_v, forward.key_offsets, scratch.v_sums, values_in<kType>(kept[1]));
}

union DiagonalTiles {
  struct {
    Tile<kBlockRows, kBiasedHead> q, d_out;
    MaskedKeyStage<kBlockRows, kBiasedHead> keys;
  } pair;
  float sums[kBlockRows][kBlockRows + 1];
};

// An element has the same distance in every pair of tiles, so a lane adds up its own, and they
// meet only at the end.
template <DType kType>
__global__ void __launch_bounds__(kThreads, 2)
    bias_gradients(AttentionBackward op, BackwardScratch scratch) {
  using Scores = Sums<Unit::kWarp, kBlockRows>;
  using Left = Kept<Home::kTile, kType, kBiasedHead>;
  ptx::require_sm75();
  const Attention& forward = op.forward;
  const DiagonalBlock<kBlockRows> diagonal(forward);
  auto& tiles = shared<DiagonalTiles>();
  auto& pair = tiles.pair;

  Scores sums;
  diagonal.for_each_pair(forward, [&](const AttentionBlock& block, int first_key) {
    pair.q.fetch_rows(block.of_queries(forward.q), block.first);
    pair.d_out.fetch_rows(block.of_queries(op.d_out), block.first);
    pair.keys.fetch_rows(block, forward, first_key);
    pair.keys.mask.fetch_rows(block, forward, block.first, first_key);
    const auto is_query = [&](int half) { return block.first + own_row(half) < block.queries; };
    QueryFacts facts[2] = {};
    unrolled<2>([&](int half) {
      if (is_query(half))
        facts[half] = block.of_queries(scratch.facts)[block.first + own_row(half)];
    });
    await_fetches<Unit::kWarp>();
    if (rows_of_warp(block).begin < block.queries && block.gradient_scale() != 0) {
      Scores weights, d_scores;
      weights.find_dots(Left(pair.q), pair.keys.k);
      d_scores.find_dots(Left(pair.d_out), pair.keys.v);
      place_keys(weights, block, forward, /*has_bias=*/true, first_key);
      softmax_backward(weights, d_scores, block, forward, facts, pair.keys.mask, first_key);
      sums.each([&](int half, int, float& sum, float d) { sum += is_query(half) ? d : 0; },
                d_scores);
    }
    __syncthreads();
  });
  sums.each([&](int half, int column, float sum) { tiles.sums[own_row(half)][column] = sum; });
  __syncthreads();
  const float sum =
      diagonal.sum_at_own_place([&](int row, int col) { return tiles.sums[row][col]; });
  diagonal.store_bias_sum(forward, scratch.relative_sums.bias, sum);
}

template <Unit kUnit, DType kType, int kHead, Kind kKind>
struct Kernels {
  template <typename Shared>
  static Grid grid(const Attention& op) {
    static_assert(kUnit == Unit::kWarpgroup || sizeof(Shared) <= (kHead > 64 ? 49 : 32) * kKiB,
                  "two blocks must fit on sm75, or with wide heads on sm86");
    return block_per_tile(op, kBlockRows, sizeof(Shared), kKind);
  }

  static void enqueue(const Attention& op, Call call) {
    launch<attention<kUnit, kType, kHead, kKind>>(grid<ForwardPipeline<kUnit, kHead>>(op), call,
                                                  op);
  }

  static void enqueue(const AttentionBackward& op, Call call) {
    const BackwardScratch scratch(op, call.scratch);
    launch<query_gradients<kUnit, kType, kHead, kKind>>(
        grid<QueryPipeline<kUnit, kHead>>(op.forward), call, op, scratch);
    launch<key_gradients<kUnit, kType, kHead, kKind>>(grid<KeyPipeline<kUnit, kHead>>(op.forward),
                                                      call, op, scratch);
    if (op.d_relative.bias.present()) {
      launch<bias_gradients<kType>>(
          block_per_diagonal(op.forward, kBlockRows, sizeof(DiagonalTiles)), call, op, scratch);
    }
  }
};

// Only plain kernels have warpgroups, which a bias would make spill. So a packed tiling is worth
// having only once the spare blocks outnumber the pairs of tiles in the longest example.
bool is_plain(const Attention& op) {
  const Tiling tiling(op, kBlockRows, Kind::kGeneral);
  return op.window == 0 && !op.relative.bias.present() &&
         (!tiling.is_packed || tiling.examples <= tiling.of_longest);
}

template <DType kType, typename Body>
void enqueue_in(const Body& op, Call call) {
  const Attention& forward = forward_of(op);
  const int64_t head = head_size(forward);
  if (head == 16) return Kernels<Unit::kWarp, kType, 16, Kind::kGeneral>::enqueue(op, call);
  if (head == 128) return Kernels<Unit::kWarp, kType, 128, Kind::kGeneral>::enqueue(op, call);
  if (!is_plain(forward)) {
    return head == 32 ? Kernels<Unit::kWarp, kType, 32, Kind::kGeneral>::enqueue(op, call)
                      : Kernels<Unit::kWarp, kType, 64, Kind::kGeneral>::enqueue(op, call);
  }
  if (head == 32) return Kernels<Unit::kWarp, kType, 32, Kind::kPlain>::enqueue(op, call);
  const int gpu = call.traits.compute_capability;
  if (call.traits.paths.warpgroup_attention && gpu == 90 && ptx::compiled_capability(gpu) == 90) {
    return Kernels<Unit::kWarpgroup, kType, 64, Kind::kPlain>::enqueue(op, call);
  }
  Kernels<Unit::kWarp, kType, 64, Kind::kPlain>::enqueue(op, call);
}

}  // namespace
}  // namespace berth::cuda::mma

namespace berth::cuda {

template <typename Body>
bool try_enqueue_on_tensor_cores(const Body& op, Call call) {
  const DType compute_dtype = forward_of(op).out.dtype;
  const int capability = ptx::compiled_capability(call.traits.compute_capability);
  if (!suits_tensor_cores(op) ||
      !may_use_tensor_cores(compute_dtype, capability, call.traits.paths)) {
    return false;
  }
  compute_dtype == DType::kBF16 ? mma::enqueue_in<DType::kBF16>(op, call)
                                : mma::enqueue_in<DType::kF16>(op, call);
  return true;
}

template bool try_enqueue_on_tensor_cores(const Attention& op, Call call);
template bool try_enqueue_on_tensor_cores(const AttentionBackward& op, Call call);

}  // namespace berth::cuda
