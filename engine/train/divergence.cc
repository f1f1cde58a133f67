#include "engine/train/divergence.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/step/state.h"
#include "engine/train/checkpoint/first_rank_work.h"
#include "engine/train/pretrained.h"

namespace berth {
namespace {

// A run can come back from a spike, but not from one of so many times the task's limit.
constexpr double kHopelessSpike = 1000;
// Trained transformers have about 0.1. This shows a blow-up where the loss is bounded, as a loss on
// cosines is, or where all the sample happens to have the one class that is still predicted.
constexpr double kWeightRmsLimit = 10;

// Spread evenly over the file, and never more than the run itself takes.
std::vector<int64_t> sample_of_rows(const v1::LengthStats& lengths, int64_t trained_rows) {
  constexpr int64_t kTokens = 4096, kFewest = 8, kMost = 64;
  const int64_t wanted = std::clamp(kTokens * lengths.rows() / lengths.tokens(), kFewest, kMost);
  const int64_t count = std::min({wanted, lengths.rows(), trained_rows});
  std::vector<int64_t> rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = i * lengths.rows() / count;
  return rows;
}

double root_mean_square_of_weights(const Trainer& trainer) {
  double squares = 0, count = 0;
  export_state(trainer, StatePart::kWeights, [&](const std::string& /*name*/, auto piece) {
    for (const double weight : piece) squares += weight * weight;
    count += static_cast<double>(piece.size());
  });
  return from_first_rank(trainer.groups().all, std::sqrt(squares / count));
}

}  // namespace

DivergenceCheck::DivergenceCheck(const RankTask& task, const TokenFile& train_rows, int64_t steps,
                                 PlannedTrainer& planned)
    : task_(task),
      rows_(train_rows),
      planned_(planned),
      sample_(sample_of_rows(task.job.data().train_lengths(), steps * full_batch_rows(task.job))),
      loss_limit_(
          planned.trainer().objective().loss_limit(train_rows, task.job.data().labels_size())),
      // Either optimizer moves a weight by about the learning rate in a step, at most.
      watches_weights_(task.job.job().learning_rate() * static_cast<double>(steps) >= 1) {}

std::optional<std::string> DivergenceCheck::after_step(double loss, double first_loss) {
  const double hopeless = kHopelessSpike * std::max(loss_limit_, first_loss);
  if (loss <= hopeless || sample_loss() <= hopeless) return std::nullopt;
  return fmt::format("the loss has grown from {:.4g} to {:.4g}", first_loss, loss);
}

DivergenceCheck::Vitals DivergenceCheck::measure() {
  const double loss = sample_loss();
  return {loss, watches_weights_ ? root_mean_square_of_weights(planned_.trainer()) : 0};
}

std::optional<std::string> DivergenceCheck::after_run(const Vitals& last) {
  if (last.loss <= loss_limit_ && last.weight_rms <= kWeightRmsLimit) return std::nullopt;
  load_pretrained(task_.model_dir, task_.job, planned_.trainer());
  const Vitals first = measure();
  if (last.loss > std::max(loss_limit_, 2 * first.loss)) {
    return fmt::format("the loss on a sample of the training rows has grown from {:.4g} to {:.4g}",
                       first.loss, last.loss);
  }
  if (last.weight_rms > std::max(kWeightRmsLimit, 2 * first.weight_rms)) {
    return fmt::format("the weights' root mean square has grown from {:.4g} to {:.4g}",
                       first.weight_rms, last.weight_rms);
  }
  return std::nullopt;
}

// Infinite if it is not finite, and 0 if the sample has nothing to score.
double DivergenceCheck::sample_loss() {
  const std::unique_ptr<Scorer> scorer =
      task_.rank == 0 ? planned_.make_scorer(/*is_sample=*/true) : nullptr;
  planned_.infer_on_training_rows(rows_, sample_,
                                  [&](auto rows, auto outputs) { scorer->add(rows, outputs); });
  double loss = 0;
  if (scorer && !scorer->is_finite()) {
    loss = std::numeric_limits<double>::infinity();
  } else if (scorer && !std::isnan(scorer->loss())) {
    loss = scorer->loss();
  }
  return from_first_rank(planned_.trainer().groups().all, loss);
}

}  // namespace berth
