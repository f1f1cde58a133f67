#include "engine/train/result_review.h"

#include <memory>
#include <optional>
#include <string>

#include "engine/train/checkpoint/first_rank_work.h"
#include "engine/train/prediction_file.h"
#include "engine/train/validation_pass.h"

namespace berth {
namespace {

void reread_rows(const SettledRun& run, bool scores) {
  const RankTask& task = run.task;
  const v1::JobSpec& job = task.job.job();
  std::unique_ptr<Scorer> scorer;
  std::optional<PredictionWriter> writer;
  FirstRankWork on_disk(run.planned.trainer().groups().all);
  on_disk([&] {
    if (scores) scorer = run.planned.make_scorer();
    if (!job.save_predictions()) return;
    writer.emplace(task.job, task.tokens_dir,
                   open_prediction_file(job, task.output_dir / predictions_file_name(job)));
  });
  const auto take = [&](auto rows, auto outputs) {
    on_disk([&] {
      if (scorer) scorer->add(rows, outputs);
      if (writer) writer->add(rows, outputs);
    });
  };
  infer_validation_rows(run.planned, run.validation_rows, /*stop=*/{}, run.checkpoints, take);
  on_disk([&] {
    if (scorer) run.log->set_details(scorer->finish());
  });
  on_disk.raise_on_every_rank();
}

}  // namespace

void review_result(const SettledRun& run, const ProgressSink& progress) {
  Communicator& ranks = run.planned.trainer().groups().all;
  const bool scores = from_first_rank(ranks, run.log != nullptr && run.log->lacks_details());
  if (scores || run.task.job.job().save_predictions()) {
    run.room.write_or_end_run(run.checkpoints, run.step, [&] { reread_rows(run, scores); });
  }
  if (run.log == nullptr) return;
  for (const std::string& sentence : run.log->describe_result()) progress(progress_note(sentence));
  v1::Progress result;
  *result.mutable_result() = run.log->result();
  progress(result);
}

}  // namespace berth
