#pragma once

// Tells a run that has blown up from one that is only noisy. One batch's loss cannot, so the model
// is judged on a fixed sample of the training rows, and against the model that the run began with.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/train/planned_trainer.h"

namespace berth {

// Every rank makes the same calls, between steps, and gets the same answers. A symptom completes
// "training diverged at step 9: ".
class DivergenceCheck {
 public:
  struct Vitals {
    double loss = 0;        // Over the sample.
    double weight_rms = 0;  // 0 if the run is too gentle to have made the weights large.
  };

  // The arguments must outlive it.
  DivergenceCheck(const RankTask& task, const TokenFile& train_rows, int64_t steps,
                  PlannedTrainer& planned);

  // For a loss so far out that there is no point in going on. It costs nothing otherwise.
  std::optional<std::string> after_step(double loss, double first_loss);

  // Of the trainer's weights.
  Vitals measure();
  // Given the last step's vitals. It may put the pretrained weights in the trainer's place.
  std::optional<std::string> after_run(const Vitals& last);

 private:
  double sample_loss();

  const RankTask& task_;
  const TokenFile& rows_;
  PlannedTrainer& planned_;
  std::vector<int64_t> sample_;
  double loss_limit_;
  bool watches_weights_;
};

}  // namespace berth
