#include "engine/tasks/objective.h"

#include <algorithm>

#include "common/units.h"
#include "engine/nn/logits_head.h"

namespace berth {

void LogitsObjective::add_gradients(const StepContext& step) const {
  const HeadWeights& head = step.model.weights().head;
  Device& device = step.model.device();
  const double terms = terms_in_mean(step.batch, head.outputs.outputs());
  const float scale = step.weight_of_one(terms > 0 ? terms : 1);
  train_each_micro_batch(
      step, [&](const Forward& forward, const MicroBatch& batch, Tensor d_output) {
        const LogitsSaved saved = logits_forward(forward.pass(), head, forward.output());
        const Tensor d_logits = device.arena().like(saved.logits);
        device.run(loss_op(device, batch, {step.loss, d_logits, saved.logits, scale}));
        logits_backward(forward.pass(), head, saved, d_logits, d_output);
      });
}

std::vector<RowOutput> LogitsObjective::infer(const Model& model, const MicroBatch& batch) const {
  const Forward forward(model, batch, Forward::Mode::kInference);
  const Tensor logits =
      logits_forward(forward.pass(), model.weights().head, forward.output()).logits;
  const std::vector<float> values = download_floats(model.device(), logits);
  if (values.empty()) return {};
  std::vector<RowOutput> outputs;
  auto next = values.begin();
  for (const BatchRow& row : batch.rows) {
    const int64_t size = output_size(model, row.example);
    outputs.emplace_back(next, next + size);
    next += size;
  }
  return outputs;
}

int64_t LogitsObjective::output_size(const Model& model, const Example& row) const {
  const ModelSpec& config = model.config();
  const int64_t tokens_read = config.pooling.empty()               ? std::ssize(row.ids)
                              : config.row_texts == RowTexts::kOne ? 1
                                                                   : std::ssize(row.text_ends());
  return tokens_read * model.weights().head.outputs.outputs();
}

void train_each_micro_batch(const StepContext& step, const HeadGradient& head) {
  Arena& arena = step.model.device().arena();
  for (const MicroBatch& micro_batch : step.batch.mine) {
    const Forward forward(step.model, micro_batch, Forward::Mode::kTraining);
    const Tensor d_output = arena.like(forward.output().stream);
    {
      const ArenaScope head_scope(arena);
      head(forward, micro_batch, d_output);
    }
    forward.backward(d_output, step.turn(&micro_batch - step.batch.mine.data()));
  }
}

int64_t count_targets(const BatchRow& row) {
  const Example& example = row.example;
  const std::span<const int32_t> targets =
      example.annotations.first(std::min(example.annotations.size(), example.ids.size()));
  return std::ssize(targets) - std::count(targets.begin(), targets.end(), kNoTarget);
}

int64_t count_targets(const Batch& batch) {
  int64_t count = 0;
  for (const BatchRow& row : batch.all) count += count_targets(row);
  return count;
}

std::vector<float> download_floats(Device& device, Tensor tensor) {
  std::vector<float> values(device.is_dry() ? 0 : tensor.size());
  device.download(values.data(), tensor);
  return values;
}

void upload_rows(Device& device, Tensor tensor,
                 const std::function<void(int64_t, std::span<float>)>& fill) {
  if (device.is_dry()) return;
  const int64_t at_once = ceil_div(kMiB, tensor.cols * size_of(DType::kF32));
  std::vector<float> values;
  for (int64_t first = 0; first < tensor.rows; first += at_once) {
    const int64_t count = std::min(at_once, tensor.rows - first);
    values.assign(count * tensor.cols, 0);
    for (int64_t row = 0; row < count; ++row) {
      fill(first + row, std::span(values).subspan(row * tensor.cols, tensor.cols));
    }
    device.upload(tensor.slice_rows(first, count), values.data());
  }
}

}  // namespace berth
