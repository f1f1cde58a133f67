#include <algorithm>

#include "common/error.h"
#include "common/units.h"
#include "engine/job/json.h"
#include "engine/report/evaluation.h"
#include "engine/report/files.h"
#include "engine/tasks/score/predictions.h"
#include "engine/tasks/search/mining.h"
#include "engine/tasks/tokenize.h"
#include "engine/train/loops.h"
#include "engine/train/planned_trainer.h"
#include "engine/train/prediction_file.h"
#include "engine/train/pretrained.h"

namespace berth {
namespace {

void require_no_overflow(std::span<const RowOutput> outputs) {
  if (std::ranges::all_of(outputs, all_finite)) return;
  fail(ErrorKind::kDiverged,
       "the model's output is not finite; its activations may be too large for fp16, so try "
       "--precision fp32");
}

class InferenceLoop {
 public:
  InferenceLoop(const RankTask& task, Backend& backend, Communicator& ranks,
                const ProgressSink& progress)
      : task_(task),
        progress_(progress),
        rows_(task.tokens_dir / kValidationTokens),
        planned_(task, backend, ranks) {
    load_pretrained(task.model_dir, task.job, planned_.trainer());
  }

  void predict() {
    PredictionWriter writer(task_.job, task_.tokens_dir, lines_sink());
    read_all([&](auto rows, auto outputs) { writer.add(rows, outputs); });
    if (task_.rank == 0) writer.finish();
  }

  void mine() {
    std::optional<Miner> miner;
    if (task_.rank == 0) miner.emplace(planned_.scoring(), rows_);
    read_all([&](auto rows, auto outputs) { miner->add(rows, outputs); });
    if (miner) progress_(progress_note(miner->finish(lines_sink())));
  }

  void evaluate() {
    const std::unique_ptr<Scorer> scorer = task_.rank == 0 ? planned_.make_scorer() : nullptr;
    read_all([&](auto rows, auto outputs) { scorer->add(rows, outputs); });
    if (!scorer) return;
    if (!scorer->is_finite()) {
      fail(ErrorKind::kDiverged, "the model's output is not finite; its weights may be damaged");
    }
    const v1::Evaluation evaluation = scorer->finish();
    nlohmann::ordered_json scores = evaluation_to_json(evaluation);
    scores.erase("step");
    scores.update(details_to_json(evaluation));
    write_file(task_.output_dir / kEvaluationFile, indented_json(scores, /*in_ascii=*/true) + "\n");
    v1::Progress progress;
    *progress.mutable_result() = without_details(evaluation);
    progress_(progress);
  }

 private:
  PredictionWriter::Sink lines_sink() const {
    if (task_.predictions || task_.rank != 0) return task_.predictions;
    const v1::JobSpec& job = task_.job.job();
    return open_prediction_file(job, task_.output_dir / predictions_file_name(job));
  }

  // A step is a batch, as in the plan.
  void read_all(const PlannedTrainer::OutputSink& sink) {
    v1::Progress progress;
    v1::StepProgress& step = *progress.mutable_step();
    const int64_t full = full_batch_rows(task_.job);
    step.set_total_steps(ceil_div(rows_.rows(), full));
    int64_t done = 0;
    for (int64_t index = 0; index < planned_.rounds_in(rows_); ++index) {
      planned_.infer(rows_, index, [&](auto rows, auto outputs) {
        if (strategy_of(task_.plan).compute_dtype == DType::kF16) require_no_overflow(outputs);
        sink(rows, outputs);
        done += std::ssize(rows);
      });
      step.set_step(ceil_div(done, full));
      if (task_.rank == 0) progress_(progress);
    }
  }

  const RankTask& task_;
  const ProgressSink& progress_;
  TokenFile rows_;
  PlannedTrainer planned_;
};

}  // namespace

void run_inference(const RankTask& task, Backend& backend, Communicator& ranks,
                   const ProgressSink& progress) {
  InferenceLoop loop(task, backend, ranks, progress);
  if (task.job.purpose() == v1::PURPOSE_PREDICT) return loop.predict();
  if (task.job.purpose() == v1::PURPOSE_MINE) return loop.mine();
  loop.evaluate();
}

}  // namespace berth
