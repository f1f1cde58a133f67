#include "engine/train/planned_trainer.h"

#include <algorithm>
#include <numeric>

#include "common/units.h"
#include "engine/nn/keys.h"
#include "engine/tasks/task.h"
#include "kernels/cpu/backend.h"

namespace berth {

PlannedTrainer::PlannedTrainer(const RankTask& task, Backend& backend, Communicator& ranks)
    : task_(task),
      grid_(ranks, task.plan.tensor_parallel()),
      device_(backend, task.plan.devices(task.rank).planned_bytes() -
                           planned_bytes_for_scoring(task.job, config_for_job(task.job),
                                                     backend.traits().kind)),
      trainer_(task.job, config_for_job(task.job), strategy_of(task.plan), device_, grid_.groups()),
      cut_(cut_of(task.plan, task.rank)) {
  // A GPU's libraries load code and take memory when they first meet a shape.
  if (is_on_card()) {
    trainer_.rehearse(cut_.budget);
    device_.arena().forget_peak();
  }
}

Batch PlannedTrainer::make_batch(std::vector<BatchRow> rows, const v1::LengthStats& lengths) const {
  Batch batch = trainer_.make_batch(std::move(rows), cut_);
  if (!is_on_card()) return batch;
  for (MicroBatch& mine : batch.mine) mine.shape = bucketed(mine.shape, cut_.budget, lengths);
  return batch;
}

int64_t PlannedTrainer::batches_in(const TokenFile& file) const {
  return ceil_div(file.rows(), full_batch_rows(task_.job));
}

void PlannedTrainer::infer(const TokenFile& file, int64_t index, const OutputSink& sink) {
  const int64_t full = full_batch_rows(task_.job);
  std::vector<int64_t> rows(std::min(full, file.rows() - index * full));
  std::iota(rows.begin(), rows.end(), index * full);
  infer_batch(file, rows, task_.job.data().validation_lengths(), sink);
}

void PlannedTrainer::infer_on_training_rows(const TokenFile& file, std::span<const int64_t> rows,
                                            const OutputSink& sink) {
  const auto full = static_cast<size_t>(full_batch_rows(task_.job));
  for (size_t first = 0; first < rows.size(); first += full) {
    infer_batch(file, rows.subspan(first, std::min(full, rows.size() - first)),
                task_.job.data().train_lengths(), sink);
  }
}

void PlannedTrainer::infer_batch(const TokenFile& file, std::span<const int64_t> rows,
                                 const v1::LengthStats& lengths, const OutputSink& sink) {
  // The host holds a few copies of so many values, in its part of the reserve.
  constexpr int64_t kValuesAtOnce = 2 << 20;
  for (auto row = rows.begin(); row != rows.end();) {
    std::vector<BatchRow> part;
    for (int64_t values = 0; row != rows.end(); ++row) {
      const Example example = file.row(*row);
      values += trainer_.objective().output_size(trainer_.model(), example);
      if (values > kValuesAtOnce && !part.empty()) break;
      part.push_back({example, example_key(task_.job.job().seed(), /*step=*/0, *row)});
    }
    const Batch batch = make_batch(std::move(part), lengths);
    const std::vector<RowOutput> outputs = trainer_.infer(batch);
    if (task_.rank == 0) sink(batch.all, outputs);
  }
}

std::unique_ptr<Scorer> PlannedTrainer::make_scorer() const {
  return task_of(task_.job.job()).scorer({task_.job, task_.output_dir, open_cpu_backend(1)});
}

}  // namespace berth
