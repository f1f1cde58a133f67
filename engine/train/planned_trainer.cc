#include "engine/train/planned_trainer.h"

#include <algorithm>
#include <future>
#include <utility>

#include "common/units.h"
#include "engine/nn/keys.h"
#include "engine/tasks/task.h"
#include "kernels/cpu/backend.h"

namespace berth {

PlannedTrainer::PlannedTrainer(const RankTask& task, Backend& backend, Communicator& ranks)
    : task_(task),
      grid_(ranks, task.plan.tensor_parallel()),
      device_(
          backend,
          task.plan.devices(task.rank).planned_bytes() -
              planned_bytes_for_scoring(task.job, config_for_job(task.job), backend.traits().kind),
          task.plan.devices(task.rank).host_bytes()),
      trainer_(task.job, config_for_job(task.job), strategy_of(task.plan), device_, grid_.groups()),
      cut_(cut_of(task.plan, task.rank)),
      round_cut_(round_cut_of(task.job, task.plan, task.rank)),
      round_rows_(batches_in_round(task.job, task.plan) * full_batch_rows(task.job)) {
  // A GPU's libraries load code and take memory when they first meet a shape.
  if (is_on_card()) {
    if (task.plan.devices(task.rank).validation_rows() > 0) {
      trainer_.rehearse_inference(round_cut_.budget);
    }
    trainer_.rehearse(cut_.budget);
    device_.arena().forget_peak();
  }
}

Batch PlannedTrainer::make_batch(std::vector<BatchRow> rows, const BatchCut& cut,
                                 const v1::LengthStats& lengths) const {
  Batch batch = trainer_.make_batch(std::move(rows), cut);
  if (!is_on_card()) return batch;
  for (MicroBatch& mine : batch.mine) mine.shape = bucketed(mine.shape, cut.budget, lengths);
  return batch;
}

int64_t PlannedTrainer::rounds_in(const TokenFile& file) const {
  return ceil_div(file.rows(), round_rows_);
}

void PlannedTrainer::infer(const TokenFile& file, int64_t index, const OutputSink& sink) {
  const int64_t end = std::min(file.rows(), (index + 1) * round_rows_);
  for (int64_t first = index * round_rows_; first < end;) {
    std::optional<Part> part = std::exchange(ahead_, std::nullopt);
    if (!part || part->first != first) part = validation_part(file, first);
    first += part->batch.rows;
    // A CPU rank has no idle core to gain by it.
    std::future<Part> next;
    if (is_on_card() && first < file.rows()) {
      next = std::async(std::launch::async, [&, first] { return validation_part(file, first); });
    }
    infer_part(*part, sink);
    if (next.valid()) ahead_ = next.get();
  }
  file.release_pages();
}

void PlannedTrainer::infer_on_training_rows(const TokenFile& file, std::span<const int64_t> rows,
                                            const OutputSink& sink) {
  const int64_t full = full_batch_rows(task_.job);
  const auto row_at = [&](int64_t place) { return inference_row(file, rows[place]); };
  for (int64_t first = 0; first < std::ssize(rows);) {
    const int64_t end = std::min<int64_t>(std::ssize(rows), round_up(first + 1, full));
    const Part part{first, make_training_batch(rows_of_part(first, end, row_at))};
    infer_part(part, sink);
    first += part.batch.rows;
  }
}

BatchRow PlannedTrainer::inference_row(const TokenFile& file, int64_t row) const {
  return {file.row(row), example_key(task_.job.job().seed(), /*step=*/0, row)};
}

std::vector<BatchRow> PlannedTrainer::rows_of_part(
    int64_t first, int64_t end, const std::function<BatchRow(int64_t)>& row_at) const {
  const Objective& objective = trainer_.objective();
  const size_t together = objective.spans_batch() ? full_batch_rows(task_.job) : 1;
  std::vector<BatchRow> rows;
  for (int64_t place = first, values = 0; place < end; ++place) {
    const BatchRow row = row_at(place);
    values += objective.output_size(trainer_.model(), row.example);
    if (values > kOutputsAtOnce && rows.size() >= together) {
      rows.resize(rows.size() / together * together);
      break;
    }
    rows.push_back(row);
  }
  return rows;
}

PlannedTrainer::Part PlannedTrainer::validation_part(const TokenFile& file, int64_t first) const {
  const int64_t end = std::min(file.rows(), round_up(first + 1, round_rows_));
  const auto row_at = [&](int64_t row) { return inference_row(file, row); };
  return {first, make_batch(rows_of_part(first, end, row_at), round_cut_,
                            task_.job.data().validation_lengths())};
}

// The sink gets the job's own batches, so no score depends on how many of them went together.
void PlannedTrainer::infer_part(const Part& part, const OutputSink& sink) {
  const std::vector<RowOutput> outputs = trainer_.infer(part.batch);
  if (task_.rank > 0) return;
  const int64_t full = full_batch_rows(task_.job);
  for (int64_t done = 0; done < part.batch.rows;) {
    const int64_t count = std::min(part.batch.rows - done, full - (part.first + done) % full);
    sink(std::span(part.batch.all).subspan(done, count), std::span(outputs).subspan(done, count));
    done += count;
  }
}

Scoring PlannedTrainer::scoring() const {
  return {task_.job, task_.output_dir, open_cpu_backend(1)};
}

std::unique_ptr<Scorer> PlannedTrainer::make_scorer(bool is_sample) const {
  Scoring given = scoring();
  given.is_sample = is_sample;
  return task_of(task_.job.job()).scorer(given);
}

}  // namespace berth
