#include "engine/devices/self_check/tiny_runs.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/units.h"
#include "engine/job/resolve.h"
#include "engine/nn/keys.h"
#include "engine/nn/lora.h"
#include "engine/nn/whole_tensors.h"
#include "engine/step/trainer.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

constexpr int kTinyVocabulary = 53;
constexpr int kTinyClasses = 3;
constexpr double kTinyLearningRate = 1e-3;

int32_t texts_in_row(const TinyJob& tiny) {
  const std::string_view loss = tiny.loss;
  return loss.empty() ? 0 : loss == "triplet" ? 3 : 2;
}

// Each family reads the options that are its own.
std::string tiny_config_json(const TinyJob& tiny) {
  const Sizes<SizeKey>& keys =
      (*std::ranges::find(model_families(), tiny.model_type, &Family::model_type))->size_keys;
  const bool is_esm = std::string_view(tiny.model_type) == "esm";
  return nlohmann::json{{"model_type", tiny.model_type},
                        {keys.vocabulary.name, kTinyVocabulary},
                        {keys.positions.name, tiny.longest},
                        {keys.hidden.name, tiny.heads * tiny.head_size},
                        {keys.intermediate.name, 40},
                        {keys.layers.name, tiny.layers},
                        {keys.heads.name, tiny.heads},
                        {"position_embedding_type", is_esm ? "rotary" : "absolute"},
                        {"token_dropout", true},
                        {"mask_token_id", 3},
                        {"local_attention", 40},
                        {"classifier_pooling", "mean"},
                        {"relative_attention", true},
                        {"share_att_key", true},
                        {"pos_att_type", "p2c|c2p"},
                        {"position_buckets", 16},
                        {"norm_rel_ebd", "layer_norm"}}
      .dump();
}

v1::PreparedJob prepare_tiny_job(const TinyJob& tiny) {
  v1::JobSpec spec;
  spec.set_model(tiny.name);
  spec.set_task(tiny.task);
  spec.set_optim(tiny.optimizer);
  spec.set_dropout(tiny.dropout);
  spec.set_weight_decay(tiny.weight_decay);
  if (tiny.lora_rank > 0) {
    spec.set_lora_r(tiny.lora_rank);
    spec.set_lora_alpha(0.5 * tiny.lora_rank);
    spec.set_lora_dropout(tiny.dropout);
  }
  spec.set_loss(tiny.loss);
  if (tiny.weighs_classes) {
    spec.add_class_weights("0.5,1,3");
    if (tiny.task == kClassificationTask.name) spec.set_label_smoothing_factor(0.1);
  }
  if (tiny.task == kEmbeddingTask.name) spec.set_pooling(tiny.pooling);
  v1::PreparedJob job;
  *job.mutable_job() = resolve_job(spec);
  job.set_model_config(tiny_config_json(tiny));
  v1::DataSummary& data = *job.mutable_data();
  data.set_texts_per_row(texts_in_row(tiny));
  for (const char* label : {"a", "b", "c"}) data.add_labels(label);
  if (tiny.lora_rank > 0) {
    for (const LinearModule& each : linear_modules(config_for_job(job)))
      job.add_lora_modules(each.name);
  }
  return job;
}

// Large enough that no term of any op is lost among the others.
void draw_tiny_weights(const Model& model) {
  const Parameters& parameters = model.parameters();
  const float range = std::sqrt(3.0F / static_cast<float>(model.config().hidden_size));
  uint64_t tensor = 0;
  const auto drawn = [&](const NamedParameter& named) -> PieceSource {
    const uint64_t key = derive_key(root_key(0, RandomUse::kNewWeights), tensor++);
    return [=, centre = named.starts_at_one ? 1.0F : 0.0F](int64_t index, std::span<float> piece) {
      for (float& weight : piece) {
        weight = centre + range * (static_cast<float>(draw(key, index++)) * 0x1p-31F - 1);
      }
    };
  };
  for (const NamedParameter& named : parameters.named()) {
    upload_shard(model.device(), parameters.all().value, named, parameters.shard(), drawn(named));
  }
  for (const FrozenParameter& frozen : parameters.frozen()) {
    upload_frozen(model.device(), frozen, parameters.shard(), drawn(frozen.named));
  }
  model.cast_weights();
}

class TinyRows {
 public:
  TinyRows(const TinyJob& tiny, const Objective& objective) {
    std::vector<int32_t> lengths = {tiny.longest, tiny.longest / 4};
    lengths.resize(2 + tiny.short_rows, 3);
    for (int32_t row = 0; row < std::ssize(lengths); ++row) {
      std::vector<int32_t>& ids = ids_.emplace_back();
      for (int32_t i = 0; i < lengths[row]; ++i) {
        ids.push_back(static_cast<int32_t>(draw(row, i) % kTinyVocabulary));
      }
      annotations_.push_back({row % kTinyClasses});  // Its labels, where a row may have several.
      if (*tiny.loss != '\0') annotations_.back() = objective.made_up_annotations(lengths[row]);
    }
  }

  Batch batch(const Trainer& trainer, int step) const {
    const int64_t count = std::ssize(ids_);
    std::vector<BatchRow> rows;
    int64_t tokens = 0;
    for (int32_t row = 0; row < count; ++row) {
      tokens += std::ssize(ids_[row]);
      rows.push_back({.example = {.ids = ids_[row],
                                  .second_segment = 2,
                                  .class_id = row % kTinyClasses,
                                  .score = 0.3F * static_cast<float>(row % kTinyClasses),
                                  .annotations = annotations_[row]},
                      .key = example_key(/*seed=*/0, step, row)});
    }
    Batch batch = trainer.make_batch(std::move(rows), {{count}, {tokens, count}});
    // As in a real job, only a GPU's micro-batch has padding.
    if (trainer.device().traits().kind == DeviceKind::kCuda) {
      BatchShape& shape = batch.mine.front().shape;
      shape.padding = round_up(tokens, 32) - tokens;
      shape.tokens += shape.padding;
    }
    return batch;
  }

 private:
  std::vector<std::vector<int32_t>> ids_, annotations_;
};

// The first of some shards. The others add nothing to a sum, and bring to a gather what it does.
class FirstShard final : public SingleRank {
 public:
  FirstShard(Device& device, int size) : device_(device), size_(size) {}

  int size() const override { return size_; }
  void all_gather(Tensor tensor) override {
    const int64_t part = tensor.size() / size_;
    for (int rank = 1; rank < size_; ++rank) {
      device_.run(Copy{.out = tensor.view(rank * part, 1, part), .in = tensor.view(0, 1, part)});
    }
  }

 private:
  Device& device_;
  int size_;
};

}  // namespace

TinyResult run_tiny_job(const TinyJob& tiny, Device& device, DType compute_dtype, int steps) {
  const ArenaScope scope(device.arena());
  const v1::PreparedJob job = prepare_tiny_job(tiny);
  SingleRank alone;
  FirstShard shards(device, tiny.shards);
  Trainer trainer(job, config_for_job(job), {.compute_dtype = compute_dtype}, device,
                  {alone, alone, shards});
  const TinyRows rows(tiny, trainer.objective());
  draw_tiny_weights(trainer.model());
  // Far from an overflow, which the CPU's fp32 would not share.
  if (compute_dtype == DType::kF16) trainer.restore_loss_scale({.value = 256});

  TinyResult result;
  for (int step = 1; step <= steps; ++step) {
    const auto taken = trainer.train_step(rows.batch(trainer, step), step, kTinyLearningRate);
    result.losses.push_back(taken.loss);
    result.grad_norms.push_back(taken.grad_norm);
  }
  for (const RowOutput& output : trainer.infer(rows.batch(trainer, /*step=*/0))) {
    result.outputs.insert(result.outputs.end(), output.begin(), output.end());
  }
  return result;
}

}  // namespace berth
