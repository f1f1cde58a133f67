#include <algorithm>
#include <cmath>

#include "tests/kernels/cases/builders.h"

namespace berth::test {
namespace {

using enum DType;

// More than a tile, and so a row of partial sums.
constexpr int64_t kPaddingRows = 69;

// A result whose padding rows are zeros already, so that leaving them alone is as good as zeroing.
Tensor with_zero_padding(Operands& o, const OpCase& s, const Tensor& result) {
  if (!s.has(kPadding) || !o.has_values()) return result;
  for (int64_t r = result.rows - kPaddingRows; r < result.rows; ++r) {
    std::fill_n(&o.read(result)(r, 0), result.cols, 0);
  }
  return result;
}

// The terms that the case asks for. A deviation of 0 leaves those blank that a backward pass sets.
RelativeTerms relative_terms(Operands& o, const OpCase& s, int32_t longest, double deviation) {
  const int64_t distances = 2 * longest - 1;
  const double mean = s.has(kExtreme) && deviation > 0 ? 20 : 0;  // Its exp overflows fp16.
  if (s.has(kRelativeBias)) return {.bias = o.normal(kF32, distances, s.m, 1, mean)};
  if (!s.has(kDisentangled)) return {};
  return {.queries = matrix(o, s, o.compute_dtype(), distances, s.m * s.n, deviation),
          .keys = matrix(o, s, o.compute_dtype(), distances, s.m * s.n, deviation)};
}

// With kOptionals it has room for the mask of k groups of keys.
Op attention(Operands& o, const OpCase& s) {
  std::vector<int32_t> queries = {0};
  std::vector<int32_t> keys = {0};
  for (const int32_t length : s.lengths) {
    const int32_t few = keys.size() % 2 == 0 ? 1 : (length + 1) / 2;
    queries.push_back(queries.back() + (s.has(kFewQueries) ? few : length));
    keys.push_back(keys.back() + length);
  }
  const int64_t width = s.m * s.n;
  const int64_t query_rows = queries.back() + (s.has(kPadding) ? kPaddingRows : 0);
  const int64_t key_rows = keys.back() + (s.has(kPadding) ? kPaddingRows : 0);
  const int32_t longest = std::ranges::max(s.lengths) + (s.has(kDrop) ? 0 : 40);
  const Attention op{
      .out = o.blank(o.compute_dtype(), query_rows, width),
      .log_sum_exp = with_zero_padding(o, s, o.blank(kF32, query_rows, s.m)),
      .q = matrix(o, s, o.compute_dtype(), query_rows, width),
      .k = matrix(o, s, o.compute_dtype(), key_rows, width),
      .v = matrix(o, s, o.compute_dtype(), key_rows, width),
      .query_offsets = o.integers(queries),
      .key_offsets = o.integers(keys),
      .heads = static_cast<int32_t>(s.m),
      .longest = longest,
      .dropout = dropout_of(o, s, query_rows),
      .causal = s.has(kCausal),
      .mask_bits = s.has(kOptionals) ? o.blank(kI32, s.k * s.m, cuda::kMaskBitsWords * query_rows)
                                     : Tensor{},
      .window = s.window,
      .relative = relative_terms(o, s, longest, 1),
  };
  if (s.has(kExtreme) && o.has_values()) {
    // Moves each query's scores by about ±100, where exp overflows or vanishes in fp32. The keys'
    // part shrinks in larger heads, since d_q there is that part times a sum that cancels to zero.
    const double of_keys = 56.0 / s.n;
    const double shift = 100 * std::sqrt(s.n) / of_keys;
    for (int64_t r = 0; r < op.q.rows; ++r) o.read(op.q)(r, 0) = r % 2 == 0 ? shift : -shift;
    for (int64_t r = 0; r < op.k.rows; ++r) o.read(op.k)(r, 0) = of_keys;
  }
  return op;
}

Op attention_backward(Operands& o, const OpCase& s) {
  const auto forward = after_running<Attention>(o, attention(o, s));
  const auto gradient_of = [&](const Tensor& x) {
    return matrix(o, s, o.compute_dtype(), x.rows, x.cols, 0);
  };
  // Cases differ in which biases they have.
  const auto d_bias = [&](size_t i) {
    return (s.lengths.size() + s.m) % 4 == i ? Tensor{} : o.normal(kF32, 1, forward.out.cols);
  };
  return AttentionBackward{
      .d_q = gradient_of(forward.q),
      .d_k = gradient_of(forward.k),
      .d_v = gradient_of(forward.v),
      .d_out = o.normal(o.compute_dtype(), forward.out.rows, forward.out.cols),
      .forward = forward,
      .d_biases = {d_bias(0), d_bias(1), d_bias(2)},
      .d_relative = s.has(kFrozen) ? RelativeTerms{} : relative_terms(o, s, forward.longest, 0)};
}

std::vector<OpCase> attention_cases() {
  return {{1, 1, 1, 0, {1}},
          {3, 6, 1, kStridedViews | kPadding, {1, 17, 2, 5}},
          {3, 6, 1, kDrop | kFewQueries, {17, 33, 1}},
          {2, 32, 1, kDrop | kStridedViews | kPadding, {32, 67, 1}},
          {1, 32, 2, kDrop | kFewQueries | kOptionals, {511, 1, 17}},
          {2, 33, 1, kDrop, {31, 3}},
          {2, 64, 1, kPadding, {65, 17, 1, 64}},
          {1, 64, 1, kDrop | kFewQueries | kStridedViews | kPadding | kOptionals, {130, 70}},
          {2, 128, 1, kDrop | kStridedViews, {17, 35, 16}},
          {2, 128, 2, kFullSize | kDrop | kStridedViews | kOptionals, {300, 53}},
          {2, 16, 1, kDrop | kStridedViews | kOptionals, {67, 9}},
          {1, 100, 1, kFewQueries, {50, 20}},
          {1, 4, 1, kExtreme, {40, 3}},
          {1, 32, 1, kExtreme, {70, 3}},
          {1, 64, 1, kFullSize | kExtreme, {70, 3}},
          {12, 64, 4, kFullSize | kDrop | kStridedViews | kOptionals, {512, 53, 128, 7}},
          {12, 64, 1, kFullSize | kPadding | kStridedViews, {511, 1, 17, 128}},
          {1, 1, 1, kCausal, {1}},
          {3, 6, 1, kCausal | kStridedViews, {1, 17, 2, 48, 49}},
          {2, 64, 1, kCausal | kDrop | kStridedViews | kOptionals, {97, 32, 33}},
          {1, 128, 1, kCausal | kDrop, {50, 16}},
          {2, 32, 1, kCausal | kPadding, {66, 1, 17}},
          {1, 64, 1, kCausal, {17, 511, 1}},
          {1, 4, 1, kCausal | kExtreme, {70, 3}},
          {1, 32, 1, kCausal | kExtreme, {70, 3}},
          {1, 32, 1, kCausal, {1, 2, 1, 1, 3, 1, 1, 2, 1, 1, 1, 2, 1, 1, 1, 1, 1, 281}},
          {12, 64, 4, kCausal | kFullSize | kDrop | kStridedViews | kOptionals, {1024, 53}},
          {1, 1, 1, 0, {1}, 1},
          {3, 12, 1, kDrop | kStridedViews | kPadding, {1, 70, 5}, 3},
          {2, 16, 1, kFewQueries, {40, 67}, 1},
          {2, 32, 1, kDrop | kFewQueries | kPadding | kOptionals, {150, 140, 9}, 20},
          {1, 64, 2, kDrop | kStridedViews | kOptionals, {270, 33}, 64},
          {1, 64, 1, kPadding, {200, 17}, 5},
          {1, 128, 1, kDrop, {150, 20}, 70},
          {1, 32, 1, kExtreme, {140, 3}, 8},
          {2, 16, 1, kPadding, {2, 1, 3, 1, 1, 2, 1, 290, 1, 1, 4, 1, 2, 1, 1, 1, 3}, 2},
          {2, 64, 1, kFullSize | kStridedViews, {1024, 53}, 64},
          {1, 64, 1, kFullSize | kStridedViews, {5, 8192, 1, 70, 9, 33, 2}, 64},
          {1, 1, 1, kRelativeBias, {1}},
          {3, 12, 1, kRelativeBias | kDrop | kStridedViews | kPadding, {1, 50, 17}},
          {2, 16, 1, kRelativeBias | kFewQueries, {20, 35}},
          {1, 64, 1, kRelativeBias | kDrop | kFewQueries | kOptionals, {70, 140, 1}},
          {2, 64, 1, kRelativeBias | kStridedViews | kPadding, {67, 17, 1}},
          {1, 64, 1, kRelativeBias | kDrop | kOptionals, {130, 33}},
          {1, 128, 1, kRelativeBias | kDrop, {66, 16}},
          {1, 64, 1, kRelativeBias | kExtreme, {20}},
          {1, 64, 1, kRelativeBias | kFrozen | kDrop, {70, 9}},
          {2, 12, 1, kRelativeBias | kFrozen, {20, 9}},
          {1, 64, 1, kRelativeBias | kDrop, {5, 3, 5, 4, 5}},
          {2, 64, 4, kRelativeBias | kFullSize | kDrop | kStridedViews | kOptionals, {512, 53, 7}},
          {1, 1, 1, kDisentangled, {1}},
          {2, 12, 1, kDisentangled | kDrop | kStridedViews | kPadding, {1, 50, 17}},
          {2, 16, 1, kDisentangled | kFewQueries, {20, 35}},
          {1, 32, 1, kDisentangled | kDrop | kFewQueries, {33, 70}},
          {1, 64, 1, kDisentangled | kDrop | kStridedViews, {67, 3}},
          {1, 64, 1, kDisentangled | kFewQueries, {3, 40}},
          {1, 128, 1, kDisentangled | kPadding, {17, 2}},
          {1, 6, 1, kDisentangled | kDrop, {5, 3, 5, 4, 5}},
          {2, 64, 1, kDisentangled | kFullSize | kDrop | kStridedViews, {512, 53, 7}}};
}

}  // namespace

std::vector<OpFamily> attention_families() {
  return {{"Attention", attention, attention_cases()},
          {"AttentionBackward", attention_backward, attention_cases()}};
}

}  // namespace berth::test
