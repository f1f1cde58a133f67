#pragma once

// The ops that make and compare embeddings of whole texts. kernels/ops.h has the rules that all ops
// follow.

#include "kernels/expect.h"
#include "kernels/work.h"

namespace berth {

// How a text's rows become one, column by column.
enum class Pooling {
  kFirstToken,
  kLastToken,
  kMean,
  kMeanSqrtLength,  // Their sum, over the square root of their number.
  kWeightedMean,    // With the weights 1, 2, 3 and so on.
  kMax,
};

// Any pooling but kMax is a weighted sum of a text's rows, over a divisor. This is a row's weight.
constexpr float pooling_weight(Pooling pooling, int64_t row, int64_t rows) {
  if (pooling == Pooling::kFirstToken) return row == 0 ? 1 : 0;
  if (pooling == Pooling::kLastToken) return row + 1 == rows ? 1 : 0;
  return pooling == Pooling::kWeightedMean ? static_cast<float>(row + 1) : 1;
}

// The divisor, or under kMeanSqrtLength its square.
constexpr float pooling_total(Pooling pooling, int64_t rows) {
  if (pooling == Pooling::kFirstToken || pooling == Pooling::kLastToken) return 1;
  return static_cast<float>(pooling == Pooling::kWeightedMean ? rows * (rows + 1) / 2 : rows);
}

// out[e] = the pooling of rows [offsets[e], offsets[e + 1]) of x, which are at least one.
struct PoolRows {
  Tensor out;      // f32 [texts, n], strided
  Tensor x;        // f32 [m, n]
  Tensor offsets;  // i32 [1, texts + 1], from 0 to at most m
  Pooling pooling = Pooling::kMean;

  bool operator==(const PoolRows&) const = default;
  void check(const Expect& expect) const {
    expect.f32("the tokens", x, x);
    expect.tensor("the pooled rows", out, DType::kF32, {out.rows, x.cols}, kStrided);
    expect.i32("offsets", offsets, out.rows + 1);
    expect.that(out.rows <= x.rows, "there are more texts than tokens");
  }
  void count(Work& work) const { work.move(x, out); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// Sets the texts' rows of d_x, or adds to them. Of equal maxima, the first gets the gradient.
struct PoolRowsBackward {
  Tensor d_x;    // f32 [m, n]
  Tensor d_out;  // f32 [texts, n], strided
  Tensor x;
  Tensor offsets;
  Pooling pooling = Pooling::kMean;
  bool accumulate = false;

  bool operator==(const PoolRowsBackward&) const = default;
  void check(const Expect& expect) const {
    PoolRows{d_out, x, offsets}.check(expect);
    expect.f32("d_x", d_x, x);
  }
  void count(Work& work) const {
    work.move(d_out, d_x, accumulate ? d_x : Tensor{}, pooling == Pooling::kMax ? x : Tensor{});
  }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

inline constexpr float kShortestNorm = 1e-12F;

// out[r] = x[r] * length / max(|x[r]|, kShortestNorm).
struct NormalizeRows {
  Tensor out;  // f32 [m, n], strided
  Tensor x;    // f32 [m, n], strided
  float length = 1;

  void check(const Expect& expect) const {
    expect.tensor("x", x, DType::kF32, x, kStrided);
    expect.tensor("out", out, DType::kF32, x, kStrided);
  }
  void count(Work& work) const { work.move(x, out); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// Turns d from the gradient of `out` into that of x.
struct NormalizeRowsBackward {
  Tensor d;  // f32 [m, n], strided, in place
  Tensor x;  // f32 [m, n], strided
  float length = 1;

  void check(const Expect& expect) const {
    expect.tensor("x", x, DType::kF32, x, kStrided);
    expect.tensor("d", d, DType::kF32, x, kStrided);
  }
  void count(Work& work) const { work.move(d, d, x); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// dots[r] = u·v, where row r of `pairs` is u and then v.
struct PairDots {
  Tensor dots;   // f32 [m, 1]
  Tensor pairs;  // f32 [m, 2 * n]

  void check(const Expect& expect) const {
    expect.f32("pairs", pairs, {pairs.rows, pairs.cols / 2 * 2});
    expect.f32("dots", dots, {pairs.rows, 1});
  }
  void count(Work& work) const { work.move(pairs); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// Sets d_pairs.
struct PairDotsBackward {
  Tensor d_pairs;  // f32 [m, 2 * n]
  Tensor d_dots;   // f32 [m, 1]
  Tensor pairs;

  void check(const Expect& expect) const {
    PairDots{d_dots, pairs}.check(expect);
    expect.f32("d_pairs", d_pairs, pairs);
  }
  void count(Work& work) const { work.move(pairs, d_pairs); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// distances[r] = the length of u - v.
struct PairDistances {
  Tensor distances;  // f32 [m, 1]
  Tensor pairs;      // f32 [m, 2 * n]

  void check(const Expect& expect) const { PairDots{distances, pairs}.check(expect); }
  void count(Work& work) const { work.move(pairs); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// Sets d_pairs. The slope at a distance of 0 is taken to be 0.
struct PairDistancesBackward {
  Tensor d_pairs;      // f32 [m, 2 * n]
  Tensor d_distances;  // f32 [m, 1]
  Tensor distances;
  Tensor pairs;

  void check(const Expect& expect) const {
    PairDotsBackward{d_pairs, d_distances, pairs}.check(expect);
    expect.f32("distances", distances, d_distances);
  }
  void count(Work& work) const { work.move(pairs, d_pairs); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// features[r] = (u, v, |u - v|).
struct PairFeatures {
  Tensor features;  // f32 [m, 3 * n]
  Tensor pairs;     // f32 [m, 2 * n]

  void check(const Expect& expect) const {
    expect.f32("pairs", pairs, {pairs.rows, pairs.cols / 2 * 2});
    expect.f32("features", features, {pairs.rows, pairs.cols / 2 * 3});
  }
  void count(Work& work) const { work.move(pairs, features); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// Sets d_pairs. The slope of |0| is taken to be 0.
struct PairFeaturesBackward {
  Tensor d_pairs;     // f32 [m, 2 * n]
  Tensor d_features;  // f32 [m, 3 * n]
  Tensor pairs;

  void check(const Expect& expect) const {
    PairFeatures{d_features, pairs}.check(expect);
    expect.f32("d_pairs", d_pairs, pairs);
  }
  void count(Work& work) const { work.move(pairs, d_features, d_pairs); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

}  // namespace berth
