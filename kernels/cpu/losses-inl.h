// The losses. They see a few numbers for each example, so they are plain loops. Part of simd.cc.

namespace berth::cpu::HWY_NAMESPACE {

inline void run(const CrossEntropy& op, const Team& /*team*/) {
  const int64_t n = op.logits.cols;
  double total = 0;
  for (int64_t r = 0; r < op.logits.rows; ++r) {
    const float* logits = op.logits.row<float>(r);
    const int32_t wanted = op.classes.as<int32_t>()[r];
    const double largest = *std::max_element(logits, logits + n);
    double sum = 0;
    for (int64_t c = 0; c < n; ++c) sum += std::exp(logits[c] - largest);
    const double log_sum = largest + std::log(sum);
    total += log_sum - logits[wanted];
    for (int64_t c = 0; c < n; ++c) {
      const double excess = std::exp(logits[c] - log_sum) - (c == wanted ? 1 : 0);
      op.d_logits.row<float>(r)[c] = static_cast<float>(excess * op.scale);
    }
  }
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

}  // namespace berth::cpu::HWY_NAMESPACE
