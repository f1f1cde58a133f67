#include <algorithm>
#include <cmath>
#include <vector>

#include "tests/kernels/reference/bodies.h"

namespace berth::test {
namespace {

double row_dot(Doubles a, Doubles b, int64_t row, int64_t n) {
  double sum = 0;
  for (int64_t c = 0; c < n; ++c) sum += a(row, c) * b(row, c);
  return sum;
}

// Each row's share in one column of a text's pooling.
std::vector<double> shares_of_rows(Pooling pooling, Doubles x, int64_t first, int64_t end,
                                   int64_t col) {
  const auto count = static_cast<double>(end - first);
  int64_t picked = pooling == Pooling::kLastToken ? end - 1 : first;
  for (int64_t r = first; pooling == Pooling::kMax && r < end; ++r) {
    if (x(r, col) > x(picked, col)) picked = r;
  }
  std::vector<double> shares;
  for (int64_t r = first; r < end; ++r) {
    double& share = shares.emplace_back(r == picked);
    if (pooling == Pooling::kMean) share = 1 / count;
    if (pooling == Pooling::kMeanSqrtLength) share = 1 / std::sqrt(count);
    if (pooling == Pooling::kWeightedMean) share = 2.0 * (r - first + 1) / count / (count + 1);
  }
  return shares;
}

}  // namespace

void compute(const PoolRows& op, Operands& o) {
  const Doubles out = o.write(op.out), x = o.read(op.x), offsets = o.read(op.offsets);
  each(op.out, [&](int64_t e, int64_t c) {
    auto r = static_cast<int64_t>(offsets[e]);
    out(e, c) = 0;
    for (const double share : shares_of_rows(op.pooling, x, r, offsets[e + 1], c)) {
      out(e, c) += share * x(r++, c);
    }
  });
}

void compute(const PoolRowsBackward& op, Operands& o) {
  const Doubles d_x = o.write(op.d_x), d_out = o.read(op.d_out), offsets = o.read(op.offsets);
  const Doubles x = o.read(op.x);
  each(op.d_out, [&](int64_t e, int64_t c) {
    auto r = static_cast<int64_t>(offsets[e]);
    for (const double share : shares_of_rows(op.pooling, x, r, offsets[e + 1], c)) {
      d_x(r, c) = (op.accumulate ? d_x(r, c) : 0) + share * d_out(e, c);
      ++r;
    }
  });
}

void compute(const NormalizeRows& op, Operands& o) {
  const Doubles out = o.write(op.out), x = o.read(op.x);
  for (int64_t r = 0; r < op.x.rows; ++r) {
    const double norm = std::max(std::sqrt(row_dot(x, x, r, op.x.cols)), 1e-12);
    for (int64_t c = 0; c < op.x.cols; ++c) out(r, c) = x(r, c) * op.length / norm;
  }
}

void compute(const NormalizeRowsBackward& op, Operands& o) {
  const Doubles d = o.read(op.d), x = o.read(op.x);
  for (int64_t r = 0; r < op.x.rows; ++r) {
    o.write(op.d.slice_rows(r, 1));  // A short row's huge gradient must not excuse the others.
    const double norm = std::sqrt(row_dot(x, x, r, op.x.cols));
    const double dot = row_dot(x, d, r, op.x.cols);
    for (int64_t c = 0; c < op.x.cols; ++c) {
      d(r, c) = op.length * (norm < 1e-12 ? d(r, c) / 1e-12
                                          : d(r, c) / norm - x(r, c) * dot / std::pow(norm, 3));
    }
  }
}

void compute(const PairDots& op, Operands& o) {
  const int64_t n = op.pairs.cols / 2;
  const Doubles dots = o.write(op.dots), u = o.read(op.pairs),
                v = o.read(op.pairs.slice_cols(n, n));
  for (int64_t r = 0; r < op.pairs.rows; ++r) dots[r] = row_dot(u, v, r, n);
}

void compute(const PairDotsBackward& op, Operands& o) {
  const int64_t n = op.pairs.cols / 2;
  const Doubles d = o.write(op.d_pairs), d_dots = o.read(op.d_dots), pairs = o.read(op.pairs);
  each(op.pairs, [&](int64_t r, int64_t c) { d(r, c) = d_dots[r] * pairs(r, (c + n) % (2 * n)); });
}

void compute(const PairDistances& op, Operands& o) {
  const int64_t n = op.pairs.cols / 2;
  const Doubles distances = o.write(op.distances), pairs = o.read(op.pairs);
  for (int64_t r = 0; r < op.pairs.rows; ++r) {
    distances[r] = 0;
    for (int64_t c = 0; c < n; ++c) {
      distances[r] = std::hypot(distances[r], pairs(r, c) - pairs(r, n + c));
    }
  }
}

void compute(const PairDistancesBackward& op, Operands& o) {
  const int64_t n = op.pairs.cols / 2;
  const Doubles d = o.write(op.d_pairs), d_distances = o.read(op.d_distances),
                distances = o.read(op.distances), pairs = o.read(op.pairs);
  each(op.pairs, [&](int64_t r, int64_t c) {
    const double lead = pairs(r, c) - pairs(r, (c + n) % (2 * n));
    d(r, c) = distances[r] == 0 ? 0 : d_distances[r] * lead / distances[r];
  });
}

void compute(const PairFeatures& op, Operands& o) {
  const int64_t n = op.pairs.cols / 2;
  const Doubles features = o.write(op.features), pairs = o.read(op.pairs);
  each(op.features, [&](int64_t r, int64_t c) {
    features(r, c) = c < 2 * n ? pairs(r, c) : std::abs(pairs(r, c - 2 * n) - pairs(r, c - n));
  });
}

void compute(const PairFeaturesBackward& op, Operands& o) {
  const int64_t n = op.pairs.cols / 2;
  const Doubles d = o.write(op.d_pairs), d_features = o.read(op.d_features),
                pairs = o.read(op.pairs);
  each(op.pairs, [&](int64_t r, int64_t c) {
    const double lead = pairs(r, c) - pairs(r, (c + n) % (2 * n));
    d(r, c) = d_features(r, c) + ((lead > 0) - (lead < 0)) * d_features(r, 2 * n + c % n);
  });
}

}  // namespace berth::test
