#include "engine/tasks/language.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace berth {

void encode_corpora(const Tokenization& all, bool causal) {
  all.require_room(/*pair=*/false);
  for (RowWriter& out : all.writers) {
    const v1::JobSpec job = &out == &all.writers.front() ? all.job : job_for_validation(all.job);
    const v1::Sample sample = encode_corpus(job, causal, all.tokenizer, out);
    if (!all.summary.sample().empty()) continue;
    *all.summary.add_sample() = sample;
    if (!sample.column().empty()) all.summary.add_text_columns(sample.column());
  }
}

void require_language_model(const v1::JobSpec& job, const ModelConfig& config, bool causal) {
  if (!config.tied_output) {
    bad_input(
        "the model's config.json has tie_word_embeddings: false, and this version of berth "
        "implements only true");
  }
  if (config.family->causal != causal) {
    bad_input("task is {}, but a {} model's language task is {}", job.task(),
              config.family->model_type, (causal ? kMaskedLmTask : kCausalLmTask).name);
  }
}

std::vector<std::string> language_notes(const PlanFacts& plan, std::string_view of_tokens) {
  return {fmt::format("A row is {} of up to {} tokens, and a batch has about {} tokens{}.",
                      plan.job.job().line_by_line() ? "one text" : "a block",
                      fmt::group_digits(plan.longest),
                      fmt::group_digits(plan.batch_rows * plan.typical_length), of_tokens),
          fmt::format("Logits over the vocabulary of {} are made for at most {} tokens at a time.",
                      fmt::group_digits(plan.config.vocab_size),
                      fmt::group_digits(vocabulary_chunk(plan.device, plan.tokens_kept)))};
}

void LanguageObjective::add_gradients(const StepContext& step) const {
  const int64_t targets = std::max<int64_t>(1, count_targets(step.batch));
  train_each_micro_batch(step,
                         [&](const Forward& forward, const MicroBatch& batch, Tensor d_output) {
                           VocabularyLoss loss = loss_for(forward, batch, step.loss);
                           loss.scale = step.weight_of_one(targets);
                           loss.d_states = d_output;
                           run_vocabulary_loss(forward.pass(), step.model.weights(), loss);
                         });
}

std::vector<RowOutput> LanguageObjective::infer(const Model& model, const MicroBatch& batch) const {
  Device& device = model.device();
  const Forward forward(model, batch, Forward::Mode::kInference);
  const VocabularyLoss loss = loss_for(forward, batch, device.arena().tensor(DType::kF32, 1, 1));
  device.run(Zero{loss.loss});
  run_vocabulary_loss(forward.pass(), model.weights(), loss);

  const std::vector<float> losses = download_floats(device, loss.token_losses);
  if (losses.empty()) return {};
  std::vector<RowOutput> outputs;
  auto next = losses.begin();
  for (const BatchRow& row : batch.rows) {
    const int64_t count = count_targets(row);
    outputs.push_back(
        {static_cast<float>(std::accumulate(next, next + count, 0.0)), static_cast<float>(count)});
    next += count;
  }
  return outputs;
}

VocabularyLoss LanguageObjective::loss_for(const Forward& forward, const MicroBatch& batch,
                                           Tensor loss) const {
  std::vector<int32_t> indices;
  std::vector<int32_t> targets;
  std::vector<uint64_t> keys;
  const Pass& pass = forward.pass();
  const bool needs_keys = pass.drops && pass.config.lora && pass.config.lora->dropout > 0;
  int32_t row_start = 0;
  for (const BatchRow& row : batch.rows) {
    for (int32_t i = 0; i < std::ssize(row.example.annotations); ++i) {
      if (row.example.annotations[i] == kNoTarget) continue;
      indices.push_back(row_start + i);
      targets.push_back(row.example.annotations[i]);
      if (needs_keys) keys.push_back(row.token_key(i));
    }
    row_start += static_cast<int32_t>(row.example.ids.size());
  }
  Device& device = pass.device;
  const int64_t tokens = batch.shape.tokens;
  // A dry run scores the usual number, for the time; but a full chunk at least, for the memory.
  const auto usual = static_cast<int64_t>(scored_share_ * static_cast<double>(tokens));
  const int64_t scored = device.is_dry() ? std::min(tokens, std::max(usual, vocabulary_chunk(pass)))
                                         : std::ssize(targets);
  return {
      .states = forward.output().stream,
      .indices = upload_vector(device, DType::kI32, tokens, std::move(indices)),
      .targets = upload_vector(device, DType::kI32, tokens, std::move(targets)),
      .keys = needs_keys ? upload_vector(device, DType::kU64, tokens, std::move(keys)) : Tensor{},
      .scored = scored,
      .token_losses = device.arena().tensor(DType::kF32, tokens, 1),
      .loss = loss};
}

}  // namespace berth
