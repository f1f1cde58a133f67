// Attention. One thread takes one head of one example. It packs a block of keys and values, and
// goes through the queries that see them a tile at a time, adding to what earlier blocks left in
// the results. The backward pass computes a tile's probabilities again from the saved log-sum-exp,
// so nothing has the size length × length. Part of simd.cc.

namespace berth::cpu::HWY_NAMESPACE {

// Heads are independent, so threads take them as they come free and the result does not vary.
template <typename Body>
void for_each_head(const Attention& op, const Team& team, int64_t scratch_floats,
                   const Body& body) {
  const int64_t count = (op.key_offsets.cols - 1) * op.heads;
  std::atomic<int64_t> next = 0;
  team.split(team.parts(), op.k.size(), [&](int part, int64_t /*first*/, int64_t /*end*/) HWY_ATTR {
    for (int64_t i = next++; i < count; i = next++) {
      body(Head(op, i / op.heads, i % op.heads, team.scratch(part, scratch_floats)));
    }
  });
}

// Turns one query's scores into probabilities after dropout, among these keys and those of earlier
// blocks, and brings its log-sum-exp up to date. Returns the earlier keys' share of the total.
HWY_INLINE float softmax_with_dropout(const Head& head, int64_t query, const Tile& tile,
                                      float* scores) {
  const Wide d;
  const int64_t n = head.hide_unseen(query, tile, scores);
  const bool resumed = head.has_earlier_keys(query, tile);
  float& log_sum = head.log_sum_exp(query);
  auto largest = hn::Set(d, resumed ? log_sum : kHiddenScore);
  for (int64_t k = 0; k < n; k += kLanes) largest = hn::Max(largest, hn::LoadU(d, scores + k));
  largest = hn::MaxOfLanes(d, largest);

  auto sums = hn::Zero(d);
  for (int64_t k = 0; k < n; k += kLanes) {
    const auto weight = exp_of_negative(d, hn::LoadU(d, scores + k) - largest);
    hn::StoreU(weight, d, scores + k);
    sums = sums + weight;
  }
  const float earlier = resumed ? std::exp(log_sum - hn::GetLane(largest)) : 0;
  const float sum = earlier + hn::GetLane(hn::SumOfLanes(d, sums));

  const MaskLine mask = head.mask(query);
  const auto inverse = hn::Set(d, 1 / sum);
  for (int64_t k = 0; k < n; k += kLanes) {
    const auto kept = mask.factors(d, tile.keys.first + k);
    hn::StoreU(hn::LoadU(d, scores + k) * inverse * kept, d, scores + k);
  }
  log_sum = hn::GetLane(largest) + std::log(sum);
  return earlier / sum;
}

// Starts a query's padded row of sums with `share` of what earlier blocks left in `result`.
HWY_INLINE void resume(const Head& head, int64_t query, const Tile& tile, float* sums,
                       const float* result, float share) {
  for (int64_t c = 0; c < head.size(); c += kLanes) hn::StoreU(hn::Zero(Wide()), Wide(), sums + c);
  if (head.has_earlier_keys(query, tile)) scale_row(sums, result, share, head.size());
}

inline void attend(const Attention& op, Head head) {
  const Panel scaled_k_t = head.take_key_columns();
  const Panel v = head.take_key_rows();
  const Panel q = head.take_query_rows();
  const Panel out = head.take_query_rows();
  const Panel scores = head.take_scores();
  const RelativeScores relative(op, head);

  head.for_each_block([&](Span block) HWY_ATTR {
    pack_transposed(scaled_k_t, head.of_keys(op.k, block), head.scale());
    pack(v, head.of_keys(op.v, block));
    head.for_each_tile(block, [&](const Tile& tile) HWY_ATTR {
      const int64_t rows = tile.queries.size(), keys = tile.keys.size();
      const Tensor result = head.of_queries(op.out, tile.queries);
      pack(q, head.of_queries(op.q, tile.queries));
      multiply(scores, Write::kSet, plain(q), scaled_k_t.from(0, tile.offset), rows, keys,
               head.size());
      relative.add(scores, tile, scaled_k_t);
      for (int64_t r = 0; r < rows; ++r) {
        const int64_t query = tile.queries.first + r;
        head.prefetch_next(op.q, query);
        head.prefetch_next(op.out, query);
        const float share = softmax_with_dropout(head, query, tile, scores.row(r));
        resume(head, query, tile, out.row(r), result.row<float>(r), share);
      }
      multiply(out, Write::kAdd, plain(scores), v.from(tile.offset, 0), rows, head.size(), keys);
      unpack(result, out);
    });
  });
}

// One query's row. On entry `scores` is as the softmax took it and `gradient` is d_out·vᵀ. On
// return they are the probabilities after dropout, and the gradient of q·kᵀ. The softmax's backward
// pass needs the sum over keys of probability × gradient, which is `d_out_dot_out`.
HWY_INLINE void softmax_backward(const Head& head, int64_t query, const Tile& tile, float* scores,
                                 float* gradient, float d_out_dot_out) {
  const Wide d;
  const MaskLine mask = head.mask(query);
  const auto log_sum = hn::Set(d, head.log_sum_exp(query));
  const auto expected = hn::Set(d, d_out_dot_out);
  const auto scale = hn::Set(d, head.gradient_scale());
  const int64_t n = head.hide_unseen(query, tile, scores);
  for (int64_t k = 0; k < n; k += kLanes) {
    const auto probability = exp_of_negative(d, hn::LoadU(d, scores + k) - log_sum);
    const auto kept = mask.factors(d, tile.keys.first + k);
    const auto excess = hn::MulSub(hn::LoadU(d, gradient + k), kept, expected);
    hn::StoreU(probability * kept, d, scores + k);
    hn::StoreU(probability * excess * scale, d, gradient + k);
  }
}

// It adds the gradients of any relative terms to the thread's RelativeSums.
inline void attend_backward(const AttentionBackward& op, Head head) {
  const Attention& forward = op.forward;
  const int64_t size = head.size();
  const RelativeGradients d_relative(op, head);
  const RelativeScores relative(forward, head);
  const Panel k = head.take_key_rows();
  const Panel scaled_k_t = head.take_key_columns();
  const Panel v_t = head.take_key_columns();
  const Panel d_k = head.take_key_rows();
  const Panel d_v = head.take_key_rows();
  const Panel q = head.take_query_rows();
  const Panel d_q = head.take_query_rows();
  const Panel d_out = head.take_query_rows();
  const Panel scores = head.take_scores();
  const Panel d_scores = head.take_scores();

  head.for_each_block([&](Span block) HWY_ATTR {
    pack(k, head.of_keys(forward.k, block));
    pack_transposed(scaled_k_t, head.of_keys(forward.k, block), head.scale());
    pack_transposed(v_t, head.of_keys(forward.v, block));
    for (const Panel& sums : {d_k, d_v}) std::fill(sums.data, sums.row(block.size()), 0.0F);
    head.for_each_tile(block, [&](const Tile& tile) HWY_ATTR {
      const int64_t rows = tile.queries.size(), keys = tile.keys.size(), at = tile.offset;
      const Tensor out = head.of_queries(forward.out, tile.queries);
      const Tensor result = head.of_queries(op.d_q, tile.queries);
      pack(q, head.of_queries(forward.q, tile.queries));
      pack(d_out, head.of_queries(op.d_out, tile.queries));
      multiply(scores, Write::kSet, plain(q), scaled_k_t.from(0, at), rows, keys, size);
      relative.add(scores, tile, scaled_k_t);
      multiply(d_scores, Write::kSet, plain(d_out), v_t.from(0, at), rows, keys, size);
      for (int64_t r = 0; r < rows; ++r) {
        const int64_t query = tile.queries.first + r;
        for (const Tensor* all : {&forward.q, &forward.out, &op.d_out, &op.d_q}) {
          head.prefetch_next(*all, query);
        }
        softmax_backward(head, query, tile, scores.row(r), d_scores.row(r),
                         dot(d_out.row(r), out.row<float>(r), size));
        resume(head, query, tile, d_q.row(r), result.row<float>(r), 1);
      }
      multiply(d_v.from(at, 0), Write::kAdd, transposed(scores), d_out, keys, size, rows);
      multiply(d_k.from(at, 0), Write::kAdd, transposed(d_scores), q, keys, size, rows);
      multiply(d_q, Write::kAdd, plain(d_scores), k.from(at, 0), rows, size, keys);
      d_relative.add(d_scores, tile, relative.room(), {q, d_q}, {k.from(at, 0), d_k.from(at, 0)});
      unpack(result, d_q);
    });
    unpack(head.of_keys(op.d_k, block), d_k);
    unpack(head.of_keys(op.d_v, block), d_v);
  });
}

// The gradients of relative terms are sums over examples, whose order must not vary. So each thread
// has a fixed run of all examples' first head, then their second, and so on. It hands in its sums
// as it leaves a head, which no other thread does. Those of its last head wait until all are done.
inline void attend_backward_in_order(const AttentionBackward& op, const Team& team) {
  const Attention& forward = op.forward;
  const int64_t examples = forward.key_offsets.cols - 1;
  const int64_t floats = forward.cpu_buffers().backward();
  const auto sums_of = [&](int part) HWY_ATTR {
    return RelativeSums(forward.cpu_buffers(), team.scratch(part, floats));
  };
  std::vector<int64_t> last_heads(team.parts(), -1);
  team.split(forward.heads * examples, forward.k.size() / examples,
             [&](int part, int64_t first, int64_t end) HWY_ATTR {
               int64_t& head = last_heads[part];
               for (int64_t i = first; i < end; ++i) {
                 if (i / examples != head) {
                   if (head >= 0) sums_of(part).hand_in(op.d_relative, head);
                   sums_of(part).clear();
                   head = i / examples;
                 }
                 attend_backward(op, Head(forward, i % examples, head, team.scratch(part, floats)));
               }
             });
  for (int part = 0; part < team.parts(); ++part) {
    if (last_heads[part] >= 0) sums_of(part).hand_in(op.d_relative, last_heads[part]);
  }
}

inline void clear_padding(const Tensor& result, const Tensor& offsets) {
  clear_rows(result, offsets.as<int32_t>()[offsets.cols - 1]);
}

inline void run(const Attention& op, const Team& team) {
  for_each_head(op, team, op.cpu_buffers().forward(),
                [&](const Head& head) HWY_ATTR { attend(op, head); });
  clear_padding(op.out, op.query_offsets);
}

inline void run(const AttentionBackward& op, const Team& team) {
  if (op.d_relative.bias.present() || op.d_relative.disentangled()) {
    clear_rows(op.d_relative.queries);
    clear_rows(op.d_relative.keys);
    attend_backward_in_order(op, team);
  } else {
    for_each_head(op.forward, team, op.forward.cpu_buffers().backward(),
                  [&](const Head& head) HWY_ATTR { attend_backward(op, head); });
  }
  const Tensor gradients[] = {op.d_q, op.d_k, op.d_v};
  for (int i = 0; i < 3; ++i) {
    clear_padding(gradients[i], i == 0 ? op.forward.query_offsets : op.forward.key_offsets);
    if (!op.d_biases[i].present()) continue;
    sum_columns_in_parts(gradients[i], team, op.summed().cpu_floats(), i * op.d_q.cols);
  }
}

}  // namespace berth::cpu::HWY_NAMESPACE
