#pragma once

#include <mutex>
#include <string>

#include "berth/v1/api.pb.h"
#include "cli/terminal.h"
#include "launch/view.h"

namespace berth {

// Shows a job's events on standard error: its plan, its evaluations and checkpoints, and its steps,
// which are a bar on a terminal and otherwise a line for each that is logged. Any thread may call.
class ProgressView final : public LaunchView {
 public:
  void show(const v1::JobEvent& event);

  void say(const std::string& text) override;
  void show_start(const v1::Plan& plan) override;
  void show_progress(const v1::Progress& progress) override;
  void show_setback(int attempt, const v1::Failure& cause) override;

 private:
  void show_change(const v1::StateChange& change, int attempt);
  void show_step(const v1::StepProgress& step);

  std::recursive_mutex mutex_;
  ProgressBar bar_;
  // Sums over recent steps, in which older ones fade. Their ratios are the rates shown.
  struct {
    double steps = 0;
    double tokens = 0;
    double seconds = 0;
  } recent_;
};

// The progress of a job that does not train.
void draw_batches(ProgressBar& bar, const v1::StepProgress& batch);

// "loss 0.4312  accuracy 0.8603  f1 0.9016 (macro)  (408 rows)".
std::string describe_evaluation(const v1::Evaluation& evaluation);

}  // namespace berth
