#include "engine/tasks/objective.h"

#include <algorithm>

#include "engine/nn/logits_head.h"

namespace berth {

void LogitsObjective::add_gradients(const StepContext& step) const {
  const HeadWeights& head = step.model.weights().head;
  Device& device = step.model.device();
  const int64_t terms = std::max<int64_t>(1, terms_in_mean(step.batch, head.outputs.outputs()));
  train_each_micro_batch(
      step, [&](const Forward& forward, const MicroBatch& batch, Tensor d_output) {
        const LogitsSaved saved = logits_forward(forward.pass(), head, forward.output());
        const Tensor d_logits = device.arena().like(saved.logits);
        device.run(
            loss_op(device, batch, {step.loss, d_logits, saved.logits, step.weight_of_one(terms)}));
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
    const int64_t read = model.config().head == Head::kToken ? std::ssize(row.example.ids) : 1;
    outputs.emplace_back(next, next + read * logits.cols);
    next += read * logits.cols;
  }
  return outputs;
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
    forward.backward(d_output, &micro_batch == &step.batch.mine.back() ? step.done : nullptr);
  }
}

int64_t count_targets(const BatchRow& row) {
  const std::span<const int32_t> targets = row.example.annotations;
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

}  // namespace berth
