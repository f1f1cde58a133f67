#include "engine/optim/adamw.h"

#include <cmath>

namespace berth {

AdamWOptimizer::AdamWOptimizer(const v1::JobSpec& job, const Parameters& parameters, Device& device)
    : job_(job),
      parameters_(parameters),
      device_(device),
      mean_(device.arena().like(parameters.all().value)),
      variance_(device.arena().like(parameters.all().value)) {}

void AdamWOptimizer::reset() {
  device_.run(Zero{mean_});
  device_.run(Zero{variance_});
}

void AdamWOptimizer::update(int64_t step, double learning_rate, Tensor squared_norm) {
  const Parameter& all = parameters_.all();
  device_.run(SumSquares{.total = squared_norm, .x = all.gradient});

  const double mean_correction = 1 - std::pow(job_.adam_beta1(), step);
  const double variance_correction = 1 - std::pow(job_.adam_beta2(), step);
  const auto update_range = [&](int64_t first, int64_t count, double weight_decay) {
    const Parameter range = all.slice_cols(first, count);
    device_.run(AdamW{.weights = range.value,
                      .low_weights = range.low.dtype == DType::kF32 ? Tensor{} : range.low,
                      .gradient = range.gradient,
                      .mean = mean_.slice_cols(first, count),
                      .variance = variance_.slice_cols(first, count),
                      .squared_norm = squared_norm,
                      .max_norm = static_cast<float>(job_.max_grad_norm()),
                      .one_minus_beta1 = static_cast<float>(1 - job_.adam_beta1()),
                      .one_minus_beta2 = static_cast<float>(1 - job_.adam_beta2()),
                      .decay = static_cast<float>(1 - learning_rate * weight_decay),
                      .step_size = static_cast<float>(learning_rate / mean_correction),
                      .variance_scale = static_cast<float>(1 / std::sqrt(variance_correction)),
                      .epsilon = static_cast<float>(job_.adam_epsilon())});
  };
  const int64_t matrices = parameters_.matrix_elements();
  update_range(0, matrices, job_.weight_decay());
  update_range(matrices, all.value.cols - matrices, 0);
}

}  // namespace berth
