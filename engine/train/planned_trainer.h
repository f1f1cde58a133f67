#pragma once

#include <cstdint>
#include <functional>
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
    return make_batch(std::move(rows), task_.job.data().train_lengths());
  }

  // A file is read out in full batches, in order.
  int64_t batches_in(const TokenFile& file) const;
  // Every rank calls these, and `sink` is called on the first alone, with the rows in order and a
  // few mebibytes of outputs at a time. `index` counts from 0.
  using OutputSink = std::function<void(std::span<const BatchRow>, std::span<const RowOutput>)>;
  void infer(const TokenFile& file, int64_t index, const OutputSink& sink);
  // A forward pass takes less of the arena than the training step that was planned for.
  void infer_on_training_rows(const TokenFile& file, std::span<const int64_t> rows,
                              const OutputSink& sink);
  std::unique_ptr<Scorer> make_scorer() const;

 private:
  Batch make_batch(std::vector<BatchRow> rows, const v1::LengthStats& lengths) const;
  void infer_batch(const TokenFile& file, std::span<const int64_t> rows,
                   const v1::LengthStats& lengths, const OutputSink& sink);

  const RankTask& task_;
  RankGrid grid_;  // Before the arena, as its groups take memory.
  Device device_;
  Trainer trainer_;
  BatchCut cut_;
};

}  // namespace berth
