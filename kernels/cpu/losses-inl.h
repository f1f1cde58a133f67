// The losses. Part of simd.cc.

namespace berth::cpu::HWY_NAMESPACE {

// A row's softmax is exp(logit - largest) / sum.
struct Softmax {
  float largest;
  double sum;

  double cross_entropy(float wanted_logit) const {
    return std::log(sum) + (double{largest} - wanted_logit);
  }
};

HWY_INLINE float largest_of(const float* x, int64_t n) {
  const Wide d;
  auto lanes = hn::Set(d, x[0]);
  int64_t i = 0;
  for (; i + kLanes <= n; i += kLanes) lanes = hn::Max(lanes, hn::LoadU(d, x + i));
  float largest = hn::GetLane(hn::MaxOfLanes(d, lanes));
  for (; i < n; ++i) largest = std::max(largest, x[i]);
  return largest;
}

// e^x for x ≤ 0, but 0 below 1e-26. A vocabulary has many such words, whose gradients would become
// subnormal numbers in the products that follow, and many CPUs are very slow with those.
template <typename D>
HWY_INLINE hn::Vec<D> softmax_weight(D d, hn::Vec<D> x) {
  const auto floor = hn::Set(d, -60.0F);
  return hn::IfThenZeroElse(hn::Lt(x, floor), hn::Exp(d, hn::Max(floor, x)));
}

inline Softmax softmax_of(const float* logits, int64_t n) {
  const float largest = largest_of(logits, n);
  return {largest, sum_long_lanes(n, [&](auto d, int64_t c) HWY_ATTR {
            return softmax_weight(d, hn::LoadU(d, logits + c) - hn::Set(d, largest));
          })};
}

// `wanted` may be outside the row, and `gradient` may be `logits`.
inline void set_cross_entropy_gradient(float* gradient, const float* logits, int64_t n,
                                       Softmax softmax, int64_t wanted, float scale) {
  const auto factor = static_cast<float>(scale / softmax.sum);
  for_lanes(n, [&](auto d, int64_t c) HWY_ATTR {
    const auto weight = softmax_weight(d, hn::LoadU(d, logits + c) - hn::Set(d, softmax.largest));
    hn::StoreU(weight * hn::Set(d, factor), d, gradient + c);
  });
  if (wanted >= 0 && wanted < n) gradient[wanted] -= scale;
}

// Against a target that may be spread over all the classes, and need not add up to 1.
inline double weighted_cross_entropy_row(const CrossEntropy& op, int64_t r, Softmax softmax) {
  const int64_t n = op.logits.cols;
  const float* logits = op.logits.row<float>(r);
  auto* gradient = op.d_logits.row<float>(r);
  const auto target = [&, wanted = op.classes.as<int32_t>()[r]](int64_t c) {
    const double share = (c == wanted ? 1.0 - op.smoothing : 0) + double{op.smoothing} / n;
    return op.weights.present() ? share * op.weights.as<float>()[c] : share;
  };
  double total = 0, below_largest = 0;
  for (int64_t c = 0; c < n; ++c) {
    total += target(c);
    below_largest += target(c) * (double{softmax.largest} - logits[c]);
  }
  set_cross_entropy_gradient(gradient, logits, n, softmax, /*wanted=*/-1,
                             static_cast<float>(total * op.scale));
  for (int64_t c = 0; c < n; ++c) gradient[c] -= static_cast<float>(target(c) * op.scale);
  return total * std::log(softmax.sum) + below_largest;
}

inline double cross_entropy_row(const CrossEntropy& op, int64_t r) {
  const int64_t n = op.logits.cols;
  const float* logits = op.logits.row<float>(r);
  auto* gradient = op.d_logits.row<float>(r);
  const int32_t wanted = op.classes.as<int32_t>()[r];
  if (wanted < 0) {
    std::fill_n(gradient, n, 0.0F);
    return 0;
  }
  const Softmax softmax = softmax_of(logits, n);
  if (op.weights.present() || op.smoothing > 0) return weighted_cross_entropy_row(op, r, softmax);
  const double loss = softmax.cross_entropy(logits[wanted]);
  set_cross_entropy_gradient(gradient, logits, n, softmax, wanted, op.scale);
  return loss;
}

inline void run(const CrossEntropy& op, const Team& team) {
  const double total =
      team.sum(op.logits.rows, op.logits.cols, [&](int64_t first, int64_t end) HWY_ATTR {
        double sum = 0;
        for (int64_t r = first; r < end; ++r) sum += cross_entropy_row(op, r);
        return sum;
      });
  *op.loss.as<float>() += static_cast<float>(total * op.scale);
}

inline void run(const SummariseLogits& op, const Team& team) {
  const int64_t n = op.logits.cols;
  team.split(op.logits.rows, n, [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
    for (int64_t r = first; r < end; ++r) {
      const float* logits = op.logits.row<float>(r);
      const int64_t wanted = op.classes.as<int32_t>()[r] - op.first;
      const Softmax softmax = softmax_of(logits, n);
      auto* summary = op.summary.row<float>(r);
      summary[0] = softmax.largest;
      summary[1] = static_cast<float>(softmax.sum);
      summary[2] = wanted >= 0 && wanted < n ? logits[wanted] : 0;
    }
  });
}

// That of a row over all the shards, and the logit of its class.
inline std::pair<Softmax, float> whole_softmax(const ShardedCrossEntropy& op, int64_t r) {
  if (!op.summaries.present()) {
    const float* logits = op.logits.row<float>(r);
    return {softmax_of(logits, op.logits.cols), logits[op.classes.as<int32_t>()[r]]};
  }
  const auto summary = [&](int64_t shard) { return op.summaries.row<float>(shard) + 3 * r; };
  Softmax whole{summary(0)[0], 0};
  for (int64_t shard = 1; shard < op.summaries.rows; ++shard) {
    whole.largest = std::max(whole.largest, summary(shard)[0]);
  }
  float wanted_logit = 0;
  for (int64_t shard = 0; shard < op.summaries.rows; ++shard) {
    whole.sum += summary(shard)[1] * std::exp(double{summary(shard)[0]} - whole.largest);
    wanted_logit += summary(shard)[2];
  }
  return {whole, wanted_logit};
}

inline float sharded_cross_entropy_row(const ShardedCrossEntropy& op, int64_t r) {
  const auto [whole, wanted_logit] = whole_softmax(op, r);
  auto* logits = op.logits.row<float>(r);
  set_cross_entropy_gradient(logits, logits, op.logits.cols, whole,
                             op.classes.as<int32_t>()[r] - op.first, op.scale);
  return static_cast<float>(whole.cross_entropy(wanted_logit));
}

inline void run(const ShardedCrossEntropy& op, const Team& team) {
  auto* losses = op.row_losses.as<float>();
  team.split(op.logits.rows, op.logits.cols,
             [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
               for (int64_t r = first; r < end; ++r) losses[r] = sharded_cross_entropy_row(op, r);
             });
  const double total = std::accumulate(losses, losses + op.logits.rows, 0.0);
  *op.loss.as<float>() += static_cast<float>(total * op.scale);
}

inline void run(const SquaredError& op, const Team& /*team*/) {
  double total = 0;
  for (int64_t r = 0; r < op.predictions.rows; ++r) {
    const float error = op.predictions.as<float>()[r] - op.targets.as<float>()[r];
    total += double{error} * error;
    op.d_predictions.as<float>()[r] = 2 * error * op.scale;
  }
  *op.loss.as<float>() += static_cast<float>(total * op.scale);
}

inline void run(const BinaryCrossEntropy& op, const Team& team) {
  constexpr int64_t kCost = 8;  // Of an element's scalar exp and log, in elements copied.
  const double total = team.sum(op.logits.size(), kCost, [&](int64_t first, int64_t end) HWY_ATTR {
    double sum = 0;
    for (int64_t i = first; i < end; ++i) {
      const float logit = op.logits.as<float>()[i];
      const float target = op.targets.as<float>()[i];
      const float odds = std::exp(-std::abs(logit));
      // How much more than usual the term for yes counts.
      const float more = op.positive_weights.present()
                             ? (op.positive_weights.as<float>()[i % op.logits.cols] - 1) * target
                             : 0;
      sum += std::max(logit, 0.0F) - logit * target + std::log1p(odds);
      sum += more * (std::max(-logit, 0.0F) + std::log1p(odds));
      const float yes = (logit < 0 ? odds : 1) / (1 + odds);
      const float no = (logit < 0 ? 1 : odds) / (1 + odds);
      op.d_logits.as<float>()[i] = (yes - target - more * no) * op.scale;
    }
    return sum;
  });
  *op.loss.as<float>() += static_cast<float>(total * op.scale);
}

inline void run(const ContrastiveLoss& op, const Team& /*team*/) {
  double total = 0;
  for (int64_t r = 0; r < op.cosines.rows; ++r) {
    const float target = op.targets.as<float>()[r];
    const float distance = 1 - op.cosines.as<float>()[r];
    const float lack = std::max(0.0F, op.margin - distance);
    total += (target * distance * distance + (1 - target) * lack * lack) / 2;
    op.d_cosines.as<float>()[r] = ((1 - target) * lack - target * distance) * op.scale;
  }
  *op.loss.as<float>() += static_cast<float>(total * op.scale);
}

inline double list_cross_entropy(const ListCrossEntropy& op, int64_t list, int64_t col) {
  const int32_t first = op.offsets.as<int32_t>()[list];
  const int32_t end = op.offsets.as<int32_t>()[list + 1];
  const auto logit = [&](int64_t r) -> double { return op.logits.row<float>(r)[col]; };
  double largest = logit(first);
  for (int64_t r = first; r < end; ++r) largest = std::max(largest, logit(r));
  double sum = 0;
  for (int64_t r = first; r < end; ++r) sum += std::exp(logit(r) - largest);
  const double whole = std::log(sum) + largest;
  double loss = 0;
  for (int64_t r = first; r < end; ++r) {
    const float target = op.targets.row<float>(r)[col];
    // As in softmax_weight, no gradient is left to become a subnormal number.
    const double share = whole - logit(r) > 60 ? 0 : std::exp(logit(r) - whole);
    loss += target * (whole - logit(r));
    op.d_logits.row<float>(r)[col] = static_cast<float>((share - target) * op.scale);
  }
  return loss;
}

inline void run(const ListCrossEntropy& op, const Team& /*team*/) {
  double total = 0;
  for (int64_t i = 0; i < op.softmaxes(); ++i) {
    total += list_cross_entropy(op, i / op.logits.cols, i % op.logits.cols);
  }
  *op.loss.as<float>() += static_cast<float>(total * op.scale);
}

inline void run(const MarginLoss& op, const Team& /*team*/) {
  const float* values = op.values.as<float>();
  const float* targets = op.targets.as<float>();
  auto* gradient = op.d_values.as<float>();
  double total = 0;
  for (int64_t list = 0; list < op.lists(); ++list) {
    const int32_t first = op.offsets.as<int32_t>()[list];
    gradient[first] = 0;
    for (int32_t r = first + 1; r < op.offsets.as<int32_t>()[list + 1]; ++r) {
      const float lead = values[first] - values[r];
      float slope = 0;
      if (op.targets.present()) {
        const float error = lead - (targets[first] - targets[r]);
        total += double{error} * error;
        slope = 2 * error * op.scale;
      } else if (!(lead + op.margin <= 0)) {  // A NaN must reach the loss.
        total += lead + op.margin;
        slope = op.scale;
      }
      gradient[first] += slope;
      gradient[r] = -slope;
    }
  }
  *op.loss.as<float>() += static_cast<float>(total * op.scale);
}

// A pair's term is e^scores[i] · e^-scores[j], so only 2·m exponentials are taken.
inline void run(const RankingLoss& op, const Team& team) {
  const int64_t m = op.scores.rows;
  const float* targets = op.targets.as<float>();
  auto* gradient = op.d_scores.as<float>();
  float* rising = team.scratch(0, 2 * m);
  float* falling = rising + m;
  for (int64_t i = 0; i < m; ++i) {
    rising[i] = std::exp(op.scores.as<float>()[i]);
    falling[i] = 1 / rising[i];
  }
  const double total = team.sum(m, m, [&](int64_t first, int64_t end) HWY_ATTR {
    double sum = 0;
    for (int64_t i = first; i < end; ++i) {
      const double above = sum_long_lanes(m, [&](auto d, int64_t j) HWY_ATTR {
        const auto higher = hn::Lt(hn::Set(d, targets[i]), hn::LoadU(d, targets + j));
        return hn::IfThenElseZero(higher, hn::LoadU(d, falling + j));
      });
      const double below = sum_long_lanes(m, [&](auto d, int64_t j) HWY_ATTR {
        const auto lower = hn::Lt(hn::LoadU(d, targets + j), hn::Set(d, targets[i]));
        return hn::IfThenElseZero(lower, hn::LoadU(d, rising + j));
      });
      gradient[i] = static_cast<float>(rising[i] * above - falling[i] * below);
      sum += rising[i] * above;
    }
    return sum;
  });
  scale_row(gradient, gradient, static_cast<float>(op.scale / (1 + total)), m);
  *op.loss.as<float>() += static_cast<float>(op.scale * std::log1p(total));
}

}  // namespace berth::cpu::HWY_NAMESPACE
