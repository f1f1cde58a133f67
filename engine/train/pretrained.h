#pragma once

// Moving a model's weights between a Hugging Face folder and a device. They pass through a small
// fixed buffer, so the host never holds a large tensor whole.

#include <vector>

#include "berth/v1/job.pb.h"
#include "common/files.h"
#include "engine/step/state.h"
#include "engine/step/trainer.h"
#include "engine/train/rank.h"

namespace berth {

// Sets this rank's shard of every parameter, from the folder or, for new parts, from the job's
// seed.
void load_pretrained(const fs::path& model_dir, const v1::PreparedJob& job, Trainer& trainer);

// Writes what a checkpoint's weights lack of a model folder: the configuration, the tokenizer, and
// the settings by which `berth predict` reads data as the job did.
void describe_unfinished_model(const RankTask& task, const fs::path& folder);

// Writes a job's result as a model folder. Every rank makes one before training, after which the
// pretrained weights are not opened again: by the end, their owner may have moved them.
class ModelSaver {
 public:
  // The job and the trainer outlive this.
  ModelSaver(fs::path model_dir, const v1::PreparedJob& job, const Trainer& trainer);

  // Every rank calls this, and rank 0 writes. If that fails, they all throw.
  void save(const fs::path& output_dir) const;

 private:
  fs::path model_dir_;
  const v1::PreparedJob& job_;
  const Trainer& trainer_;
  // What transformers expects of the saved model and the job has no use for, with its values.
  std::vector<StateTensor> untrained_;
  std::vector<float> untrained_values_;
};

}  // namespace berth
