#include <cmath>

#include "tests/kernels/cases/builders.h"

namespace berth::test {
namespace {

using enum DType;

// The number of texts picks the pooling.
Op pool_rows(Operands& o, const OpCase& s) {
  using enum Pooling;
  constexpr Pooling kPoolings[] = {kMax,       kMean,           kFirstToken,
                                   kLastToken, kMeanSqrtLength, kWeightedMean};
  const std::vector<int32_t> offsets = list_offsets(o, s);
  const int64_t texts = std::ssize(offsets) - 1;
  const Tensor x = o.normal(kF32, offsets.back(), s.n);
  for (int64_t i = 0; s.has(kExtreme) && o.has_values() && i < x.size(); ++i) {
    o.read(x)[i] = std::round(o.read(x)[i]) - 9;  // Many are equal, and all are below zero.
  }
  return PoolRows{matrix(o, s, kF32, texts, s.n, 0), x, o.integers(offsets), kPoolings[s.m % 6]};
}

Op pool_rows_backward(Operands& o, const OpCase& s) {
  const auto forward = std::get<PoolRows>(pool_rows(o, s));
  const bool adds = s.has(kStridedViews);
  const int64_t tokens = forward.x.rows;
  return PoolRowsBackward{adds ? o.normal(kF32, tokens, s.n) : o.blank(kF32, tokens, s.n),
                          matrix(o, s, kF32, forward.out.rows, s.n),
                          forward.x,
                          forward.offsets,
                          forward.pooling,
                          adds};
}

Op normalize_rows(Operands& o, const OpCase& s) {
  const Tensor x =
      s.has(kStridedViews) ? matrix(o, s, kF32, s.m, s.n) : o.normal(kF32, s.m, s.n, 1, 0.5);
  if (s.has(kExtreme) && o.has_values()) {
    // No length at all, less than the floor, just over it, and a great one.
    constexpr double kSizes[] = {0, 1e-14, 1e-11, 1e12};
    for (int64_t r = 0; r < s.m; ++r) {
      for (int64_t c = 0; c < s.n; ++c) o.read(x)(r, c) *= kSizes[r % 4];
    }
  }
  return NormalizeRows{matrix(o, s, kF32, s.m, s.n, 0), x, 4.5F};
}

Op normalize_rows_backward(Operands& o, const OpCase& s) {
  const auto forward = std::get<NormalizeRows>(normalize_rows(o, s));
  return NormalizeRowsBackward{matrix(o, s, kF32, s.m, s.n), forward.x, forward.length};
}

Tensor pairs_of(Operands& o, const OpCase& s) {
  const Tensor pairs = o.normal(kF32, s.m, 2 * s.n);
  if (s.has(kExtreme) && o.has_values()) {
    for (int64_t c = 0; c < s.n; ++c) o.read(pairs)(0, s.n + c) = o.read(pairs)(0, c);
  }
  return pairs;
}

Op pair_dots(Operands& o, const OpCase& s) {
  return PairDots{o.blank(kF32, s.m, 1), pairs_of(o, s)};
}

Op pair_dots_backward(Operands& o, const OpCase& s) {
  return PairDotsBackward{o.blank(kF32, s.m, 2 * s.n), o.normal(kF32, s.m, 1), pairs_of(o, s)};
}

Op pair_distances(Operands& o, const OpCase& s) {
  return PairDistances{o.blank(kF32, s.m, 1), pairs_of(o, s)};
}

Op pair_distances_backward(Operands& o, const OpCase& s) {
  const auto forward = after_running<PairDistances>(o, pair_distances(o, s));
  return PairDistancesBackward{o.blank(kF32, s.m, 2 * s.n), o.normal(kF32, s.m, 1),
                               forward.distances, forward.pairs};
}

Op pair_features(Operands& o, const OpCase& s) {
  return PairFeatures{o.blank(kF32, s.m, 3 * s.n), pairs_of(o, s)};
}

Op pair_features_backward(Operands& o, const OpCase& s) {
  return PairFeaturesBackward{o.blank(kF32, s.m, 2 * s.n), o.normal(kF32, s.m, 3 * s.n),
                              pairs_of(o, s)};
}

}  // namespace

std::vector<OpFamily> embedding_families() {
  std::vector<OpCase> texts = {{1, 1, 1},    {19, 6, 3},           {1, 33, 131},
                               {7, 260, 30}, {6, 7, 40, kExtreme}, {61, 768, 128, kFullSize}};
  for (int64_t count = 6; count < 12; ++count) {
    texts.push_back({count, 133, 11});
    texts.push_back({count, 6, 19, kStridedViews});
  }
  const std::vector<OpCase> rows = {{1, 1},
                                    {17, 6},
                                    {3, 33},
                                    {33, 128},
                                    {5, 771},
                                    {9, 37, 1, kExtreme},
                                    {9, 37, 1, kStridedViews},
                                    {1024, 768, 1, kFullSize}};
  return {{"PoolRows", pool_rows, texts},
          {"PoolRowsBackward", pool_rows_backward, texts},
          {"NormalizeRows", normalize_rows, rows},
          {"NormalizeRowsBackward", normalize_rows_backward, rows},
          {"PairDots", pair_dots, rows},
          {"PairDotsBackward", pair_dots_backward, rows},
          {"PairDistances", pair_distances, rows},
          {"PairDistancesBackward", pair_distances_backward, rows},
          {"PairFeatures", pair_features, rows},
          {"PairFeaturesBackward", pair_features_backward, rows}};
}

}  // namespace berth::test
