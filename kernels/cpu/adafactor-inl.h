// Adafactor: three passes over a gradient, which is a matrix or one long row. Part of simd.cc.

namespace berth::cpu::HWY_NAMESPACE {

// Calls body(row, first column, count) for the pieces of rows that make up elements [first, end) of
// a matrix. Threads divide the elements, so that they share a single row too.
template <typename Body>
HWY_INLINE void for_each_piece(int64_t cols, int64_t first, int64_t end, const Body& body) {
  while (first < end) {
    const int64_t count = std::min(cols - first % cols, end - first);
    body(first / cols, first % cols, count);
    first += count;
  }
}

// sums += x². Returns the sum of x².
inline double add_squares(float* sums, const float* x, int64_t n) {
  return sum_long_lanes(n, [&](auto d, int64_t c) HWY_ATTR {
    const auto square = hn::LoadU(d, x + c) * hn::LoadU(d, x + c);
    add_to(square, d, sums + c);
    return square;
  });
}

inline void run(const AddSquareSums& op, const Team& team) {
  const int64_t n = op.x.cols;
  auto* row_sums = op.row_sums.as<float>();
  if (op.x.rows == 1) {
    *row_sums += static_cast<float>(team.sum(n, 1, [&](int64_t first, int64_t end) HWY_ATTR {
      return add_squares(op.col_sums.as<float>() + first, op.x.as<float>() + first, end - first);
    }));
    return;
  }
  // Added one by one, the rows of rare words would vanish beside those of common ones.
  constexpr int64_t kBandRows = 128;
  team.split(op.x.rows, n, [&](int part, int64_t first, int64_t end) HWY_ATTR {
    float* sums = team.scratch(part, 2 * n);
    float* band_sums = sums + n;
    std::fill_n(sums, n, 0.0F);
    for (int64_t band = first; band < end; band += kBandRows) {
      std::fill_n(band_sums, n, 0.0F);
      for (int64_t r = band; r < std::min(band + kBandRows, end); ++r) {
        row_sums[r] += static_cast<float>(add_squares(band_sums, op.x.row<float>(r), n));
      }
      add_row(sums, band_sums, n);
    }
  });
  team.add_partial_sums(op.col_sums, 2 * n);
}

// means += (sums * weight + 1e-30 - means) * rate, and sums = 1 / √means. Threads divide whole
// vectors, so that each element meets the same instructions however many threads there are.
inline void update_means(const Tensor& sums, const Tensor& means, float weight, float rate,
                         const Team& team) {
  const auto update = [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
    float* sum = sums.as<float>() + first * kLanes;
    float* mean = means.as<float>() + first * kLanes;
    for_lanes(std::min(end * kLanes, sums.cols) - first * kLanes, [&](auto d, int64_t i) HWY_ATTR {
      const auto latest = hn::MulAdd(hn::LoadU(d, sum + i), hn::Set(d, weight), hn::Set(d, 1e-30F));
      const auto updated =
          hn::MulAdd(latest, hn::Set(d, rate), hn::LoadU(d, mean + i) * hn::Set(d, 1 - rate));
      hn::StoreU(updated, d, mean + i);
      hn::StoreU(hn::Set(d, 1.0F) / hn::Sqrt(updated), d, sum + i);
    });
  };
  team.split(ceil_div(sums.cols, kLanes), 2 * kLanes, update);
}

inline void run(const AdafactorFactors& op, const Team& team) {
  if (has_overflowed(op.clipping)) return;
  const int64_t m = op.rows.cols;
  const float clip = clip_factor(op.clipping);
  update_means(op.rows, op.row_means, clip * clip / op.cols.cols, op.one_minus_beta, team);
  update_means(op.cols, op.col_means, clip * clip / m, op.one_minus_beta, team);
  const float* means = op.row_means.as<float>();
  const double total =
      sum_long_lanes(m, [&](auto d, int64_t i) HWY_ATTR { return hn::LoadU(d, means + i); });
  scale_row(op.rows.as<float>(), op.rows.as<float>(), static_cast<float>(std::sqrt(total / m)), m);
}

inline void run(const AdafactorScale& op, const Team& team) {
  if (has_overflowed(op.clipping)) return;
  const float clip = clip_factor(op.clipping);
  const double total = team.sum(op.gradient.size(), 2, [&](int64_t first, int64_t end) HWY_ATTR {
    double sum = 0;
    for_each_piece(op.gradient.cols, first, end, [&](int64_t r, int64_t col, int64_t n) HWY_ATTR {
      float* gradient = op.gradient.row<float>(r) + col;
      const float* cols = op.cols.as<float>() + col;
      const float factor = clip * op.rows.as<float>()[r];
      sum += sum_long_lanes(n, [&](auto d, int64_t c) HWY_ATTR {
        const auto update =
            hn::LoadU(d, gradient + c) * hn::Set(d, factor) * hn::LoadU(d, cols + c);
        hn::StoreU(update, d, gradient + c);
        return update * update;
      });
    });
    return sum;
  });
  *op.squares.as<float>() += static_cast<float>(total);
}

inline void run(const AdafactorStep& op, const Team& team) {
  if (has_overflowed(op.clipping)) return clear_rows(op.update);
  const float root_mean_square = std::sqrt(*op.squares.as<float>() / op.elements);
  team.split(op.weights.size(), 2, [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
    const float step_size = op.learning_rate / std::max(1.0F, root_mean_square);
    const float decay = op.decay;
    for_each_piece(op.weights.cols, first, end, [&](int64_t r, int64_t col, int64_t n) HWY_ATTR {
      float* weights = op.weights.row<float>(r) + col;
      float* update = op.update.row<float>(r) + col;
      for_lanes(n, [&](auto d, int64_t c) HWY_ATTR {
        const auto decayed = hn::LoadU(d, weights + c) * hn::Set(d, decay);
        hn::StoreU(hn::NegMulAdd(hn::Set(d, step_size), hn::LoadU(d, update + c), decayed), d,
                   weights + c);
        hn::StoreU(hn::Zero(d), d, update + c);
      });
    });
  });
}

}  // namespace berth::cpu::HWY_NAMESPACE
