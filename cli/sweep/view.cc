#include "cli/sweep/view.h"

#include <fmt/format.h>

#include <numeric>

#include "cli/progress_view.h"

namespace berth {

void SweepView::say(size_t run, const std::string& text) {
  const std::lock_guard lock(mutex_);
  bar_.clear();
  print_message(
      fmt::format("[{}] {}", describe_run_settings(sweep_.runs[run].outcome.settings), text));
  draw();
}

void SweepView::show_step(size_t run, const v1::StepProgress& step) {
  const std::lock_guard lock(mutex_);
  done_[run] = static_cast<double>(step.step()) / step.total_steps();
  draw();
}

void SweepView::show_evaluation(size_t run, const v1::Evaluation& evaluation) {
  say(run, fmt::format("step {}: {}", evaluation.step(), describe_evaluation(evaluation)));
}

void SweepView::show_end(size_t run) {
  const std::lock_guard lock(mutex_);
  done_[run] = 1;
  ++ended_;
  const std::string& failure = sweep_.runs[run].outcome.failure;
  say(run, failure.empty() ? fmt::format("has finished ({} of {})", ended_, done_.size())
                           : "has failed: " + failure);
}

void SweepView::draw() {
  bar_.draw(std::reduce(done_.begin(), done_.end()) / static_cast<double>(done_.size()),
            {fmt::format("{} of {} runs", ended_, done_.size())});
}

}  // namespace berth
