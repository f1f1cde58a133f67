#include "cli/progress_view.h"

#include <cmath>
#include <map>

#include "cli/plan_view.h"
#include "common/text.h"
#include "common/units.h"

namespace berth {
namespace {

constexpr double kFadePerStep = 0.95;

}  // namespace

void ProgressView::show(const v1::JobEvent& event) {
  if (event.has_state_change()) return show_change(event.state_change(), event.attempt());
  show_progress(event.progress());
}

void ProgressView::show_progress(const v1::Progress& progress) {
  if (progress.has_step()) {
    show_step(progress.step());
  } else if (progress.has_evaluation()) {
    const int64_t step = progress.evaluation().step();
    say(fmt::format("validation {}: {}",
                    step == 0 ? "before training" : fmt::format("at step {}", step),
                    describe_evaluation(progress.evaluation())));
  } else if (progress.has_saved()) {
    const v1::CheckpointProgress& saved = progress.saved();
    say(fmt::format("checkpoint at step {}: saved in {:.1f} s, holding training up for {:.2f} s",
                    saved.step(), saved.seconds(), saved.blocked_seconds()));
  } else if (progress.has_resumed()) {
    say(fmt::format("Resuming from the checkpoint of step {} of {}.", progress.resumed().step(),
                    progress.resumed().total_steps()));
  } else if (progress.has_note()) {
    say(printable(progress.note()));
  }
}

void ProgressView::show_change(const v1::StateChange& change, int attempt) {
  if (change.state() == v1::JOB_STATE_RUNNING) return show_start(change.plan());
  const std::lock_guard lock(mutex_);
  bar_.clear();
  if (change.has_plan()) say(describe_plan(change.plan()) + "\n");
  if (!change.wait_reason().empty()) say("Waiting: " + change.wait_reason());
  if (change.state() == v1::JOB_STATE_QUEUED && change.has_failure()) {
    show_setback(attempt, change.failure());
  }
}

void ProgressView::show_start(const v1::Plan& plan) {
  const std::lock_guard lock(mutex_);
  say(describe_plan(plan) + "\n");
  recent_ = {};
  bar_.draw(0, {"loading the model"});
}

void ProgressView::show_setback(int attempt, const v1::Failure& cause) {
  say(cause.kind() == v1::FAILURE_KIND_DOES_NOT_FIT
          ? fmt::format("Room ran short: {}. The job is planned again.", cause.message())
          : fmt::format("Attempt {} was lost: {}. The job starts again, from a checkpoint if "
                        "one is at hand.",
                        attempt, cause.message()));
}

void ProgressView::show_step(const v1::StepProgress& step) {
  const std::lock_guard lock(mutex_);
  if (!step.has_totals()) return draw_batches(bar_, step);
  recent_.steps = recent_.steps * kFadePerStep + 1;
  recent_.tokens = recent_.tokens * kFadePerStep + step.tokens();
  recent_.seconds = recent_.seconds * kFadePerStep + step.seconds();
  const double rate = recent_.seconds > 0 ? recent_.tokens / recent_.seconds : 0;
  const double left = (step.total_steps() - step.step()) * recent_.seconds / recent_.steps;

  const std::string place = fmt::format("{}/{}", step.step(), step.total_steps());
  const std::string loss = fmt::format("loss {:.4f}", step.loss());
  const std::string speed = format_count(static_cast<int64_t>(rate)) + " tokens/s";
  const std::string time = format_duration(left) + " left";
  const std::string memory = format_bytes(step.peak_bytes());
  if (ProgressBar::is_shown()) {
    bar_.draw(static_cast<double>(step.step()) / step.total_steps(),
              {place, loss, time, speed, memory});
  } else if (step.logged()) {
    say(fmt::format("step {}  {}  grad_norm {:.3g}  lr {:.2e}  {}  {}  {}", place, loss,
                    step.grad_norm(), step.learning_rate(), speed, memory, time));
  }
}

void ProgressView::say(const std::string& text) {
  const std::lock_guard lock(mutex_);
  bar_.clear();
  print_message(text);
}

void draw_batches(ProgressBar& bar, const v1::StepProgress& batch) {
  bar.draw(static_cast<double>(batch.step()) / batch.total_steps(),
           {fmt::format("batch {}/{}", batch.step(), batch.total_steps())});
}

std::string describe_evaluation(const v1::Evaluation& evaluation) {
  const auto figure = [](double value) {
    return std::isnan(value) ? "null" : fmt::format("{:.4f}", value);
  };
  std::string text = "loss " + figure(evaluation.loss());
  const std::map<std::string, double> sorted(evaluation.metrics().begin(),
                                             evaluation.metrics().end());
  for (const auto& [name, value] : sorted) {
    text += fmt::format("  {} {}", name, figure(value));
    if (name != "f1" || evaluation.f1_average().empty()) continue;
    text += evaluation.f1_average() == "binary"
                ? fmt::format(" (of {})", printable(evaluation.positive_label()))
                : fmt::format(" ({})", evaluation.f1_average());
  }
  if (evaluation.queries() == 0)
    return text + fmt::format("  ({})", format_count(evaluation.rows(), "row"));
  return text + fmt::format("  ({} quer{}{})", format_count(evaluation.queries()),
                            evaluation.queries() == 1 ? "y" : "ies",
                            evaluation.documents() > 0
                                ? ", " + format_count(evaluation.documents(), "document")
                                : "");
}

}  // namespace berth
