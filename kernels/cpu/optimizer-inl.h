// The gradient norm and AdamW, each one pass that is bound by memory traffic. Part of simd.cc.

namespace berth::cpu::HWY_NAMESPACE {

inline void run(const SumSquares& op, const Team& team) {
  const double total = team.sum(op.x.cols, 1, [&](int64_t first, int64_t end) HWY_ATTR {
    const float* x = op.x.as<float>() + first;
    return sum_long_lanes(end - first, [&](auto d, int64_t i) HWY_ATTR {
      return hn::LoadU(d, x + i) * hn::LoadU(d, x + i);
    });
  });
  *op.total.as<float>() = static_cast<float>(*op.total.as<float>() + total);
}

inline bool has_overflowed(const Clipping& clipping) {
  return !std::isfinite(*clipping.squared_norm.as<float>());
}

inline float clip_factor(const Clipping& clipping) {
  if (clipping.max_norm == 0) return clipping.unscale;
  const float norm = clipping.unscale * std::sqrt(*clipping.squared_norm.as<float>());
  return clipping.unscale * std::min(1.0F, clipping.max_norm / (norm + 1e-6F));
}

// The moments of a word that has stopped appearing decay into subnormal numbers and stay there,
// and many CPUs compute with those a hundred times more slowly.
template <typename D>
HWY_INLINE hn::Vec<D> flush_vanishing(D d, hn::Vec<D> x) {
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(x), hn::Set(d, 1e-34F)), x);
}

// Takes the op by value, so that the compiler can see that no store changes its settings.
HWY_INLINE void adamw_range(const AdamW op, float clip, int64_t first, int64_t count) {
  float* weights = op.weights.as<float>() + first;
  float* gradient = op.gradient.as<float>() + first;
  float* means = op.mean.as<float>() + first;
  float* variances = op.variance.as<float>() + first;
  for_lanes(count, [&](auto d, int64_t i) HWY_ATTR {
    const auto g = hn::LoadU(d, gradient + i) * hn::Set(d, clip);
    auto mean = hn::LoadU(d, means + i);
    auto variance = hn::LoadU(d, variances + i);
    mean = hn::MulAdd(g - mean, hn::Set(d, op.one_minus_beta1), mean);
    variance = hn::MulAdd(g * g - variance, hn::Set(d, op.one_minus_beta2), variance);
    const auto spread =
        hn::MulAdd(hn::Sqrt(variance), hn::Set(d, op.variance_scale), hn::Set(d, op.epsilon));
    const auto decayed = hn::LoadU(d, weights + i) * hn::Set(d, op.decay);
    hn::StoreU(hn::NegMulAdd(hn::Set(d, op.step_size), mean / spread, decayed), d, weights + i);
    hn::StoreU(flush_vanishing(d, mean), d, means + i);
    hn::StoreU(flush_vanishing(d, variance), d, variances + i);
    if (op.clears_gradient) hn::StoreU(hn::Zero(d), d, gradient + i);
  });
}

// Threads divide a single row's columns, and otherwise the rows.
inline void run(const AdamW& op, const Team& team) {
  const bool overflowed = has_overflowed(op.clipping);
  const float clip = clip_factor(op.clipping);
  const int64_t n = op.weights.cols;
  const auto update = [&](int64_t place, int64_t col, int64_t count) HWY_ATTR {
    const int64_t first = (op.rows.present() ? op.rows.as<int32_t>()[place] : place) * n + col;
    if (!overflowed) return adamw_range(op, clip, first, count);
    if (op.clears_gradient) clear_rows(op.gradient.view(first, 1, count));
  };
  if (op.weights.rows == 1) {
    return team.split(n, 4, [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
      update(0, first, end - first);
    });
  }
  team.split(op.updated(op.weights).rows, 4 * n,
             [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
               for (int64_t place = first; place < end; ++place) update(place, 0, n);
             });
}

}  // namespace berth::cpu::HWY_NAMESPACE
