#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/data/token_file.h"
#include "engine/step/trainer.h"
#include "engine/tasks/task.h"
#include "engine/train/rank.h"

namespace berth {

// A rank's trainer as its plan has it: with its groups, its arena and its share of each batch.
class PlannedTrainer {
 public:
  // The arguments must outlive it. The weights are still to be loaded.
  PlannedTrainer(const RankTask& task, Backend& backend, Communicator& ranks);

  Trainer& trainer() { return trainer_; }
  int64_t peak_bytes() { return device_.arena().peak_bytes(); }
  // For how long in all the rank's collectives have held up its device.
  double waited_seconds() { return grid_.waited_seconds(); }

  bool is_on_card() const { return device_.traits().kind == DeviceKind::kCuda; }

  // Another thread may call this while the trainer works.
  Batch make_training_batch(std::vector<BatchRow> rows) const {
    return make_batch(std::move(rows), cut_, task_.job.data().train_lengths());
  }

  // The validation file is read out in order, in so many rounds of one or more full batches.
  int64_t rounds_in(const TokenFile& file) const;
  // Every rank calls these, and `sink` is called on the first alone, with the rows in order: a
  // batch at a time, or a few mebibytes of its outputs. `index` is the round's, from 0. The file is
  // the same in every call.
  using OutputSink = std::function<void(std::span<const BatchRow>, std::span<const RowOutput>)>;
  void infer(const TokenFile& file, int64_t index, const OutputSink& sink);
  // A forward pass takes less of the arena than the training step that was planned for.
  void infer_on_training_rows(const TokenFile& file, std::span<const int64_t> rows,
                              const OutputSink& sink);
  Scoring scoring() const;
  std::unique_ptr<Scorer> make_scorer(bool is_sample = false) const;

 private:
  // Rows that go to the devices together, and the place of the first among all that are asked for.
  struct Part {
    int64_t first = 0;
    Batch batch;
  };

  Batch make_batch(std::vector<BatchRow> rows, const BatchCut& cut,
                   const v1::LengthStats& lengths) const;
  BatchRow inference_row(const TokenFile& file, int64_t row) const;
  // As many of the rows from `first` to `end` as the host has room for the outputs of.
  std::vector<BatchRow> rows_of_part(int64_t first, int64_t end,
                                     const std::function<BatchRow(int64_t)>& row_at) const;
  Part validation_part(const TokenFile& file, int64_t first) const;
  void infer_part(const Part& part, const OutputSink& sink);

  const RankTask& task_;
  RankGrid grid_;  // Before the arena, as its groups take memory.
  Device device_;
  Trainer trainer_;
  BatchCut cut_;
  BatchCut round_cut_;
  int64_t round_rows_;
  std::optional<Part> ahead_;  // Made while a card worked on the one before.
};

}  // namespace berth
