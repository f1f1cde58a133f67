// A job from loading to saving.

#include <chrono>
#include <cmath>
#include <functional>
#include <optional>

#include "common/disk.h"
#include "common/error.h"
#include "engine/job/cadence.h"
#include "engine/step/optim/schedule.h"
#include "engine/step/row_order.h"
#include "engine/tasks/tokenize.h"
#include "engine/train/batch_feed.h"
#include "engine/train/checkpoint/checkpointer.h"
#include "engine/train/divergence.h"
#include "engine/train/loops.h"
#include "engine/train/model_saver.h"
#include "engine/train/planned_trainer.h"
#include "engine/train/pretrained.h"
#include "engine/train/result_review.h"
#include "engine/train/result_room.h"
#include "engine/train/run_log.h"
#include "engine/train/step_meter.h"
#include "engine/train/validation_pass.h"
#include "engine/train/votes.h"

namespace berth {
namespace {

class TrainingLoop {
 public:
  TrainingLoop(const RankTask& task, Backend& backend, Communicator& ranks,
               const ProgressSink& progress)
      : task_(task),
        job_(task.job.job()),
        ranks_(ranks),
        progress_(progress),
        train_rows_(task.tokens_dir / kTrainTokens),
        order_(job_, train_rows_.rows()),
        planned_(task, backend, ranks),
        trainer_(planned_.trainer()),
        feed_(job_, train_rows_, order_, planned_),
        divergence_(task, train_rows_, order_.total_steps(), planned_),
        room_(task, ranks) {
    if (task.job.data().validation_rows() > 0) {
      validation_rows_.emplace(task.tokens_dir / kValidationTokens);
    }
    if (task.rank == 0) {
      log_.emplace(task);
      meter_.emplace(task.job, task.plan);
    }
  }

  RunEnd run() {
    RunLog* const log = log_ ? &*log_ : nullptr;
    Checkpointer checkpoints(task_, order_.total_steps(), trainer_, log, progress_);
    const FrozenWeights frozen(task_.model_dir, task_.job, trainer_.model());
    const Checkpointer::Position start =
        checkpoints.resume([&](int64_t step) { reevaluate_best(step, checkpoints); });
    if (start.step == 0) load_pretrained(task_.model_dir, task_.job, trainer_);
    const ModelSaver saver(task_, trainer_, frozen);
    room_.reserve(log);
    try {
      if (!train_from(start, checkpoints)) return RunEnd::kStopped;
    } catch (const Error& error) {
      // For an evaluation, which the first rank alone finds to have diverged.
      if (error.kind() == ErrorKind::kDiverged) checkpoints.collect_alone();
      throw;
    }
    checkpoints.collect();
    room_.release_for_model();

    // A step's loss is from before its update, so nothing has yet vouched for the last one.
    const DivergenceCheck::Vitals vitals = divergence_.measure();
    if (!std::isfinite(vitals.loss)) diverged(step_, "the model's output is no longer finite");
    settle_result(checkpoints);
    if (validation_rows_) {
      review_result({task_, step_, planned_, *validation_rows_, checkpoints, room_, log},
                    progress_);
    }
    log_peaks();
    save_result(saver, checkpoints);
    if (const auto symptom = divergence_.after_run(vitals)) diverged(step_, *symptom);
    if (log_) log_->publish_report();
    return RunEnd::kFinished;
  }

 private:
  void log_peaks() {
    const std::vector<int64_t> peak_bytes = ranks_.gather(planned_.peak_bytes());
    if (log_) log_->add_peaks(peak_bytes);
    if (task_.plan.devices(0).host_bytes() == 0) return;
    const std::vector<int64_t> pinned = ranks_.gather(trainer_.device().peak_pinned_bytes());
    if (log_) log_->set_host_peaks(pinned);
  }

  // Frozen weights are read from their owner's files, which may have been spoiled meanwhile.
  void save_model(const ModelSaver& saver, Checkpointer& checkpoints) {
    try {
      saver.save(task_.output_dir);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput) throw;
      room_.give_up();
      checkpoints.save_to_stop(step_);
      bad_input("{}. Put the model back as it was, and run the job again: {}", error.what(),
                checkpoints.fallback());
    }
  }

  // All of it but the report's name.
  void save_result(const ModelSaver& saver, Checkpointer& checkpoints) {
    room_.write_or_end_run(checkpoints, step_, [&] { save_model(saver, checkpoints); });
    room_.release_for_report();
    const auto write_on_first_rank = [&](const std::function<void()>& write) {
      return room_.write_making_room(checkpoints, [&] {
        FirstRankWork on_disk(ranks_);
        on_disk(write);
        on_disk.raise_on_every_rank();
      });
    };
    const std::optional<DiskFull> cut = write_on_first_rank([&] { log_->complete_logs(); });
    const std::optional<DiskFull> full = write_on_first_rank([&] {
      if (cut) log_->trim_logs();
      log_->draft_report(/*stopped_early=*/step_ < order_.total_steps());
    });
    if (full) checkpoints.save_and_raise(step_, *full);
    if (cut) note(fmt::format("The model is whole, but its logs end early: {}.", cut->what()));
  }

  // Returns false if it was stopped, once all that it has trained is in a checkpoint.
  bool train_from(const Checkpointer::Position& start, Checkpointer& checkpoints) {
    const int64_t steps = order_.total_steps();
    const int64_t log_every = cadence_in_steps(job_.logging_steps(), steps);
    step_ = start.step;
    best_metric_ = start.best_metric;
    first_loss_ = start.first_loss;
    if (start.step < steps && any_rank(task_.stop.stop_requested())) return false;
    if (start.step == 0 && is_scored_untrained() && !evaluate(0, checkpoints)) return false;
    if (best_metric_.evaluated_step < start.step && !evaluate_if_due(start.step, checkpoints))
      return false;

    while (step_ < steps && !is_out_of_patience()) {
      const int64_t step = ++step_;
      const Ballot ballot = [&] {
        return Votes()
            .set(kVoteToStop, task_.stop.stop_requested())
            .set(kVoteToSave, checkpoints.is_due(step))
            .set(kVoteToCollect, checkpoints.has_written());
      };
      Votes agreed =
          train(step, /*logged=*/step % log_every == 0 || step == steps, ballot, checkpoints);
      if (evaluate_if_due(step, checkpoints) && (step == steps || is_out_of_patience())) break;
      // Those votes are from within the step. They are taken afresh where that costs no wait, where
      // time has passed, and after a run's first step, until which a stop may be held back.
      if (ranks_.size() == 1 || is_evaluation_due(step) || step == start.step + 1) {
        agreed = carried_votes(ranks_, ballot());
      }
      if (!act_on(agreed, step, checkpoints)) return false;
    }
    return true;
  }

  // Returns false if the run has stopped.
  bool act_on(const Votes& agreed, int64_t step, Checkpointer& checkpoints) {
    bool stops = agreed[kVoteToStop];
    if (!stops && (agreed[kVoteToSave] || agreed[kVoteToCollect])) {
      if (!(agreed[kVoteToSave] ? checkpoints.save_in_passing(step)
                                : checkpoints.collect_in_passing(step))) {
        room_.give_up();
        checkpoints.save_or_fail(step);
      }
      // A stop that came meanwhile need not wait for another step and another checkpoint.
      stops = any_rank(task_.stop.stop_requested());
    }
    if (!stops) return true;
    room_.give_up();
    checkpoints.save_to_stop(step);
    return false;
  }

  bool any_rank(bool stops) { return carried_votes(ranks_, Votes().set(kVoteToStop, stops)).any(); }

  // Returns the votes that were carried.
  Votes train(int64_t step, bool logged, const Ballot& ballot, Checkpointer& checkpoints) {
    const double waited_before = planned_.waited_seconds();
    const auto elapsed = [start = std::chrono::steady_clock::now()] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    const Batch batch = feed_.take(step);
    const double input_seconds = elapsed();
    int64_t tokens = 0;
    for (const BatchRow& row : batch.all) tokens += std::ssize(row.example.ids);
    const double learning_rate = learning_rate_at(job_, step, order_.total_steps());
    const auto [loss, grad_norm, overflows, agreed] =
        trainer_.train_step(batch, step, learning_rate, ballot);
    if (!std::isfinite(loss) || !std::isfinite(grad_norm)) {
      const std::string despite = overflows == 0 ? ""
                                                 : fmt::format(", even at a loss scale of {}",
                                                               trainer_.loss_scale()->value);
      diverged_together(
          checkpoints, step,
          fmt::format("the loss is {} and the gradient's norm is {}{}", loss, grad_norm, despite));
    }
    if (step == 1) first_loss_ = loss;
    if (const auto symptom = divergence_.after_step(loss, first_loss_)) {
      diverged_together(checkpoints, step, *symptom);
    }
    if (overflows > 0) {
      note(fmt::format("Step {} overflowed fp16, and was done again at a loss scale of {}.", step,
                       trainer_.loss_scale()->value));
    }
    if (!log_) return agreed;

    v1::Progress progress;
    v1::StepProgress& report = *progress.mutable_step();
    report.set_step(step);
    report.set_total_steps(order_.total_steps());
    report.set_loss(loss);
    report.set_grad_norm(grad_norm);
    report.set_learning_rate(learning_rate);
    report.set_tokens(tokens);
    report.set_seconds(elapsed());
    report.set_peak_bytes(planned_.peak_bytes());
    report.set_planned_bytes(task_.plan.devices(0).planned_bytes());
    report.set_logged(logged);
    meter_->count({.examples = batch.rows,
                   .input_seconds = input_seconds,
                   .communication_seconds = planned_.waited_seconds() - waited_before},
                  report);
    log_->add(report);
    if (logged) room_.follow_logs();
    progress_(progress);
    return agreed;
  }

  bool is_scored_untrained() const {
    const auto says_so = task_of(job_).is_scored_untrained;
    return validation_rows_ && says_so != nullptr && says_so(task_.job);
  }

  bool is_evaluation_due(int64_t step) const {
    const int64_t steps = order_.total_steps();
    const int64_t every = job_.has_eval_steps() ? cadence_in_steps(job_.eval_steps(), steps)
                                                : order_.steps_per_epoch();
    return validation_rows_ && (step % every == 0 || step == steps);
  }

  bool evaluate_if_due(int64_t step, Checkpointer& checkpoints) {
    return !is_evaluation_due(step) || evaluate(step, checkpoints);
  }

  // Returns false if a stop cut the evaluation short, which then leaves no trace.
  bool evaluate(int64_t step, Checkpointer& checkpoints) {
    std::unique_ptr<Scorer> scorer;
    FirstRankWork on_disk(ranks_);  // Some scorers keep their rows there.
    room_.release_for_evaluation();
    on_disk([&] { scorer = planned_.make_scorer(); });
    const auto score = [&](auto rows, auto outputs) {
      on_disk([&] { scorer->add(rows, outputs); });
    };
    if (!infer_validation_rows(planned_, *validation_rows_, task_.stop, checkpoints, score)) {
      return false;
    }
    v1::Progress progress;
    on_disk([&] {
      if (scorer->is_finite()) *progress.mutable_evaluation() = scorer->finish();
    });
    scorer.reset();
    try {
      on_disk.raise_on_every_rank();
    } catch (const DiskFull& full) {
      room_.give_up();
      checkpoints.save_and_raise(step, full);
    }
    if (step < order_.total_steps()) room_.reserve_for_evaluation();
    if (log_) record_evaluation(step, progress);
    if (step == 0) return true;

    best_metric_ = ranks_.gather(log_ ? log_->best_metric() : BestMetricState{}).front();
    if (job_.load_best_model_at_end() && best_metric_.best_step == step &&
        step < order_.total_steps()) {
      checkpoints.save_best(step);
    }
    return true;
  }

  // `progress` has no evaluation if the model's outputs were not finite.
  void record_evaluation(int64_t step, v1::Progress& progress) {
    if (!progress.has_evaluation() && step == 0) {
      fail(ErrorKind::kDiverged,
           "the model's outputs are not finite even before training; its weights may be damaged{}",
           trainer_.loss_scale() ? ", or need precision: fp32" : "");
    }
    if (!progress.has_evaluation()) diverged(step, "the validation loss is not finite");
    progress.mutable_evaluation()->set_step(step);
    log_->add(progress.evaluation());
    *progress.mutable_evaluation() = without_details(progress.evaluation());
    progress_(progress);
  }

  void reevaluate_best(int64_t step, Checkpointer& checkpoints) {
    const std::unique_ptr<Scorer> scorer = log_ ? planned_.make_scorer() : nullptr;
    infer_validation_rows(planned_, *validation_rows_, /*stop=*/{}, checkpoints,
                          [&](auto rows, auto outputs) { scorer->add(rows, outputs); });
    if (!log_) return;
    v1::Evaluation evaluation = scorer->finish();
    evaluation.set_step(step);
    log_->replace_best(evaluation);
  }

  // A save in flight is all that the job has to show. The first rank to fail has the others killed,
  // so none does until that save has been reported.
  [[noreturn]] void diverged_together(Checkpointer& checkpoints, int64_t step,
                                      const std::string& symptom) {
    checkpoints.collect();
    carried_votes(ranks_, Votes());
    diverged(step, symptom);
  }

  [[noreturn]] void diverged(int64_t step, const std::string& symptom) const {
    fail(ErrorKind::kDiverged, "training diverged at step {}: {}; try a lower learning_rate{}",
         step, symptom,
         trainer_.loss_scale()
             ? ", or precision: fp32 if the model's activations are too large for fp16"
             : "");
  }

  bool is_out_of_patience() const {
    return job_.has_early_stopping_patience() &&
           best_metric_.since_best >= job_.early_stopping_patience();
  }

  // Leaves the trainer with the weights that are the result, and says which they are.
  void settle_result(Checkpointer& checkpoints) {
    const std::string& metric = job_.metric_for_best_model();
    if (step_ < order_.total_steps()) {
      note(fmt::format("Stopping early at step {} of {}: {} has not improved since step {}.", step_,
                       order_.total_steps(), metric, best_metric_.best_step));
    }
    if (!job_.load_best_model_at_end()) return;
    checkpoints.settle_on_best(step_);
    note(best_metric_.best_is_null
             ? fmt::format("The model is the last, since {} was null in every evaluation.", metric)
             : fmt::format("The model is that of step {}, which had the best {}.",
                           best_metric_.best_step, metric));
  }

  void note(const std::string& text) const {
    if (log_) progress_(progress_note(text));
  }

  const RankTask& task_;
  const v1::JobSpec& job_;
  Communicator& ranks_;
  const ProgressSink& progress_;
  TokenFile train_rows_;
  std::optional<TokenFile> validation_rows_;
  RowOrder order_;
  PlannedTrainer planned_;
  Trainer& trainer_;
  BatchFeed feed_;
  DivergenceCheck divergence_;
  double first_loss_ = 0;
  int64_t step_ = 0;             // The last that has been trained.
  BestMetricState best_metric_;  // The same on every rank.
  // These two are on the first rank alone.
  std::optional<RunLog> log_;
  std::optional<StepMeter> meter_;
  ResultRoom room_;
};

}  // namespace

RunEnd run_training(const RankTask& task, Backend& backend, Communicator& ranks,
                    const ProgressSink& progress) {
  return TrainingLoop(task, backend, ranks, progress).run();
}

}  // namespace berth
