// The ops that make and compare embeddings. All but pooling see a row or two for each example,
// which is not worth waking the threads for. Part of simd.cc.

namespace berth::cpu::HWY_NAMESPACE {

// Calls body(text, its first row, its number of rows) for each text.
template <typename Body>
void for_each_text(const Tensor& tokens, const Tensor& offsets, const Team& team,
                   const Body& body) {
  const int64_t texts = offsets.cols - 1;
  const int32_t* starts = offsets.as<int32_t>();
  team.split(texts, tokens.size() / texts, [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
    for (int64_t e = first; e < end; ++e) body(e, starts[e], starts[e + 1] - starts[e]);
  });
}

// to += from * factor.
inline void add_scaled_row(float* to, const float* from, float factor, int64_t n) {
  for_lanes(n, [&](auto d, int64_t c) HWY_ATTR {
    hn::StoreU(hn::MulAdd(hn::LoadU(d, from + c), hn::Set(d, factor), hn::LoadU(d, to + c)), d,
               to + c);
  });
}

inline float pooling_factor(Pooling pooling, int64_t rows) {
  const float total = pooling_total(pooling, rows);
  return 1 / (pooling == Pooling::kMeanSqrtLength ? std::sqrt(total) : total);
}

inline void run(const PoolRows& op, const Team& team) {
  const int64_t n = op.x.cols;
  for_each_text(op.x, op.offsets, team, [&](int64_t text, int64_t first, int64_t rows) HWY_ATTR {
    auto* out = op.out.row<float>(text);
    if (op.pooling == Pooling::kMax) {
      std::copy_n(op.x.row<float>(first), n, out);
      for (int64_t r = first + 1; r < first + rows; ++r) {
        const float* x = op.x.row<float>(r);
        for (int64_t c = 0; c < n; ++c) out[c] = std::max(out[c], x[c]);
      }
      return;
    }
    std::fill_n(out, n, 0.0F);
    for (int64_t r = 0; r < rows; ++r) {
      add_scaled_row(out, op.x.row<float>(first + r), pooling_weight(op.pooling, r, rows), n);
    }
    scale_row(out, out, pooling_factor(op.pooling, rows), n);
  });
}

inline void run(const PoolRowsBackward& op, const Team& team) {
  const int64_t n = op.x.cols;
  for_each_text(op.x, op.offsets, team, [&](int64_t text, int64_t first, int64_t rows) HWY_ATTR {
    const float* d_out = op.d_out.row<float>(text);
    if (!op.accumulate) std::fill_n(op.d_x.row<float>(first), rows * n, 0.0F);
    if (op.pooling == Pooling::kMax) {
      for (int64_t c = 0; c < n; ++c) {
        int64_t best = first;
        for (int64_t r = first + 1; r < first + rows; ++r) {
          if (op.x.row<float>(r)[c] > op.x.row<float>(best)[c]) best = r;
        }
        op.d_x.row<float>(best)[c] += d_out[c];
      }
      return;
    }
    const float factor = pooling_factor(op.pooling, rows);
    for (int64_t r = 0; r < rows; ++r) {
      add_scaled_row(op.d_x.row<float>(first + r), d_out,
                     factor * pooling_weight(op.pooling, r, rows), n);
    }
  });
}

inline void run(const NormalizeRows& op, const Team& /*team*/) {
  const int64_t n = op.x.cols;
  for (int64_t r = 0; r < op.x.rows; ++r) {
    const float* x = op.x.row<float>(r);
    const float norm = std::sqrt(dot(x, x, n));
    scale_row(op.out.row<float>(r), x, op.length / std::max(norm, kShortestNorm), n);
  }
}

// The part of the gradient that lies along x is lost, unless x is too short to be normalised.
inline void run(const NormalizeRowsBackward& op, const Team& /*team*/) {
  const int64_t n = op.x.cols;
  for (int64_t r = 0; r < op.x.rows; ++r) {
    const float* x = op.x.row<float>(r);
    auto* gradient = op.d.row<float>(r);
    const float squares = dot(x, x, n);
    const float norm = std::sqrt(squares);
    const float along = norm < kShortestNorm ? 0 : dot(x, gradient, n) / squares;
    const float factor = op.length / std::max(norm, kShortestNorm);
    for_lanes(n, [&](auto d, int64_t c) HWY_ATTR {
      const auto across =
          hn::NegMulAdd(hn::Set(d, along), hn::LoadU(d, x + c), hn::LoadU(d, gradient + c));
      hn::StoreU(across * hn::Set(d, factor), d, gradient + c);
    });
  }
}

inline void run(const PairDots& op, const Team& /*team*/) {
  const int64_t n = op.pairs.cols / 2;
  for (int64_t r = 0; r < op.pairs.rows; ++r) {
    const float* u = op.pairs.row<float>(r);
    op.dots.as<float>()[r] = dot(u, u + n, n);
  }
}

inline void run(const PairDotsBackward& op, const Team& /*team*/) {
  const int64_t n = op.pairs.cols / 2;
  for (int64_t r = 0; r < op.pairs.rows; ++r) {
    const float* u = op.pairs.row<float>(r);
    auto* d_u = op.d_pairs.row<float>(r);
    scale_row(d_u, u + n, op.d_dots.as<float>()[r], n);
    scale_row(d_u + n, u, op.d_dots.as<float>()[r], n);
  }
}

inline void run(const PairDistances& op, const Team& /*team*/) {
  const int64_t n = op.pairs.cols / 2;
  for (int64_t r = 0; r < op.pairs.rows; ++r) {
    const float* u = op.pairs.row<float>(r);
    const double squares = sum_long_lanes(n, [&](auto d, int64_t c) HWY_ATTR {
      const auto gap = hn::LoadU(d, u + c) - hn::LoadU(d, u + n + c);
      return gap * gap;
    });
    op.distances.as<float>()[r] = static_cast<float>(std::sqrt(squares));
  }
}

inline void run(const PairDistancesBackward& op, const Team& /*team*/) {
  const int64_t n = op.pairs.cols / 2;
  for (int64_t r = 0; r < op.pairs.rows; ++r) {
    const float* u = op.pairs.row<float>(r);
    const float distance = op.distances.as<float>()[r];
    const float factor = distance > 0 ? op.d_distances.as<float>()[r] / distance : 0;
    auto* d_u = op.d_pairs.row<float>(r);
    for (int64_t c = 0; c < n; ++c) {
      d_u[c] = (u[c] - u[n + c]) * factor;
      d_u[n + c] = -d_u[c];
    }
  }
}

inline void run(const PairFeatures& op, const Team& /*team*/) {
  const int64_t n = op.pairs.cols / 2;
  for (int64_t r = 0; r < op.pairs.rows; ++r) {
    const float* u = op.pairs.row<float>(r);
    float* distances = std::copy_n(u, 2 * n, op.features.row<float>(r));
    for (int64_t c = 0; c < n; ++c) distances[c] = std::abs(u[c] - u[n + c]);
  }
}

inline void run(const PairFeaturesBackward& op, const Team& /*team*/) {
  const int64_t n = op.pairs.cols / 2;
  for (int64_t r = 0; r < op.pairs.rows; ++r) {
    const float* u = op.pairs.row<float>(r);
    const float* d_features = op.d_features.row<float>(r);
    auto* d_u = op.d_pairs.row<float>(r);
    for (int64_t c = 0; c < n; ++c) {
      const float sign = u[c] > u[n + c] ? 1 : u[c] < u[n + c] ? -1 : 0;
      d_u[c] = d_features[c] + sign * d_features[2 * n + c];
      d_u[n + c] = d_features[n + c] - sign * d_features[2 * n + c];
    }
  }
}

}  // namespace berth::cpu::HWY_NAMESPACE
