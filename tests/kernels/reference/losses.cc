#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "tests/kernels/reference/bodies.h"

namespace berth::test {

void compute(const CrossEntropy& op, Operands& o) {
  const Doubles loss = o.write(op.loss), d_logits = o.write(op.d_logits);
  const Doubles logits = o.read(op.logits), classes = o.read(op.classes);
  const Doubles weights = o.read(op.weights);
  for (int64_t r = 0; r < op.logits.rows; ++r) {
    if (classes[r] < 0) {
      std::fill_n(&d_logits(r, 0), op.logits.cols, 0);
      continue;
    }
    const double normalizer = log_sum_exp({&logits(r, 0), static_cast<size_t>(op.logits.cols)});
    std::vector<double> targets(op.logits.cols, double{op.smoothing} / op.logits.cols);
    targets[classes[r]] += 1.0 - op.smoothing;
    for (int64_t c = 0; c < op.weights.cols; ++c) targets[c] *= weights[c];
    const double total = std::accumulate(targets.begin(), targets.end(), 0.0);
    for (int64_t c = 0; c < op.logits.cols; ++c) {
      loss[0] += op.scale * targets[c] * (normalizer - logits(r, c));
      d_logits(r, c) = op.scale * (total * std::exp(logits(r, c) - normalizer) - targets[c]);
    }
  }
}

void compute(const SquaredError& op, Operands& o) {
  const Doubles loss = o.write(op.loss), d_predictions = o.write(op.d_predictions);
  const Doubles predictions = o.read(op.predictions), targets = o.read(op.targets);
  for (int64_t r = 0; r < op.predictions.rows; ++r) {
    const double error = predictions(r, 0) - targets[r];
    loss[0] += op.scale * error * error;
    d_predictions(r, 0) = op.scale * 2 * error;
  }
}

void compute(const BinaryCrossEntropy& op, Operands& o) {
  const Doubles loss = o.write(op.loss), d_logits = o.write(op.d_logits);
  const Doubles logits = o.read(op.logits), targets = o.read(op.targets);
  const Doubles weights = o.read(op.positive_weights);
  each(op.logits, [&](int64_t r, int64_t c) {
    const double yes = 1 / (1 + std::exp(-logits(r, c)));
    const double no = 1 / (1 + std::exp(logits(r, c)));
    const double of_yes = targets(r, c) * (op.positive_weights.present() ? weights[c] : 1);
    const double of_no = 1 - targets(r, c);
    loss[0] -= op.scale * (of_yes * std::log(yes) + of_no * std::log(no));
    d_logits(r, c) = op.scale * (of_no * yes - of_yes * no);
  });
}

void compute(const ContrastiveLoss& op, Operands& o) {
  const Doubles loss = o.write(op.loss), d_cosines = o.write(op.d_cosines);
  const Doubles cosines = o.read(op.cosines), targets = o.read(op.targets);
  for (int64_t r = 0; r < op.cosines.rows; ++r) {
    const double apart = 1 - cosines[r], lack = std::max(0.0, op.margin - apart);
    loss[0] += op.scale * std::lerp(lack * lack, apart * apart, targets[r]) / 2;
    d_cosines[r] = op.scale * std::lerp(lack, -apart, targets[r]);
  }
}

void compute(const ListCrossEntropy& op, Operands& o) {
  const Doubles loss = o.write(op.loss), d_logits = o.write(op.d_logits);
  const Doubles logits = o.read(op.logits), targets = o.read(op.targets);
  const Doubles offsets = o.read(op.offsets);
  for (int64_t e = 0; e + 1 < op.offsets.cols; ++e) {
    for (int64_t c = 0; c < op.logits.cols; ++c) {
      std::vector<double> column;
      for (int64_t r = offsets[e]; r < offsets[e + 1]; ++r) column.push_back(logits(r, c));
      const double normalizer = log_sum_exp(column);
      for (int64_t r = offsets[e]; r < offsets[e + 1]; ++r) {
        loss[0] += op.scale * targets(r, c) * (normalizer - logits(r, c));
        d_logits(r, c) = op.scale * (std::exp(logits(r, c) - normalizer) - targets(r, c));
      }
    }
  }
}

void compute(const MarginLoss& op, Operands& o) {
  const Doubles loss = o.write(op.loss), d_values = o.write(op.d_values);
  const Doubles values = o.read(op.values), offsets = o.read(op.offsets);
  std::fill_n(d_values.data, op.values.rows, 0);
  for (int64_t e = 0; e < op.lists(); ++e) {
    const auto first = static_cast<int64_t>(offsets[e]);
    for (int64_t r = first + 1; r < offsets[e + 1]; ++r) {
      const double lead = values[first] - values[r];
      double term = std::max(0.0, lead + op.margin), slope = term > 0;
      if (op.targets.present()) {
        const double error = lead - o.read(op.targets)[first] + o.read(op.targets)[r];
        term = error * error;
        slope = 2 * error;
      }
      loss[0] += op.scale * term;
      d_values[first] += op.scale * slope;
      d_values[r] -= op.scale * slope;
    }
  }
}

void compute(const SummariseLogits& op, Operands& o) {
  const Doubles largest = o.write(op.summary.slice_cols(0, 1), 0);
  const Doubles sum = o.write(op.summary.slice_cols(1, 1));
  const Doubles wanted = o.write(op.summary.slice_cols(2, 1), 0);
  const Doubles logits = o.read(op.logits), classes = o.read(op.classes);
  for (int64_t r = 0; r < op.logits.rows; ++r) {
    largest(r, 0) = *std::max_element(&logits(r, 0), &logits(r, 0) + op.logits.cols);
    sum(r, 0) = wanted(r, 0) = 0;
    for (int64_t c = 0; c < op.logits.cols; ++c) {
      sum(r, 0) += std::exp(logits(r, c) - largest(r, 0));
      if (op.first + c == classes[r]) wanted(r, 0) = logits(r, c);
    }
  }
}

void compute(const ShardedCrossEntropy& op, Operands& o) {
  const Doubles loss = o.write(op.loss), row_losses = o.write(op.row_losses);
  const Doubles logits = o.write(op.logits), summaries = o.read(op.summaries);
  const Doubles classes = o.read(op.classes);
  for (int64_t r = 0; r < op.logits.rows; ++r) {
    std::vector<double> normalizers;
    double wanted = 0;
    if (!op.summaries.present()) {
      normalizers.assign(&logits(r, 0), &logits(r, 0) + op.logits.cols);
      wanted = logits(r, static_cast<int64_t>(classes[r]));
    }
    for (int64_t shard = 0; shard < op.summaries.rows; ++shard) {
      normalizers.push_back(summaries(shard, 3 * r) + std::log(summaries(shard, 3 * r + 1)));
      wanted += summaries(shard, 3 * r + 2);
    }
    const double normalizer = log_sum_exp(normalizers);
    row_losses[r] = normalizer - wanted;
    loss[0] += op.scale * row_losses[r];
    for (int64_t c = 0; c < op.logits.cols; ++c) {
      logits(r, c) =
          op.scale * (std::exp(logits(r, c) - normalizer) - (op.first + c == classes[r]));
    }
  }
}

void compute(const RankingLoss& op, Operands& o) {
  const Doubles loss = o.write(op.loss), d_scores = o.write(op.d_scores);
  const Doubles scores = o.read(op.scores), targets = o.read(op.targets);
  const int64_t m = op.scores.rows;
  double sum = 1;
  std::fill_n(d_scores.data, m, 0);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < m; ++j) {
      const double term = targets[i] < targets[j] ? std::exp(scores[i] - scores[j]) : 0;
      sum += term;
      d_scores[i] += term;
      d_scores[j] -= term;
    }
  }
  for (int64_t i = 0; i < m; ++i) d_scores[i] *= op.scale / sum;
  loss[0] += op.scale * std::log(sum);
}

}  // namespace berth::test
