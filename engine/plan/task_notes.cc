#include "engine/plan/task_notes.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/nn/vocabulary_head.h"
#include "engine/tasks/embedding_losses.h"

namespace berth {
namespace {

std::vector<std::string> language_notes(const DryRuns& runs, const v1::Plan& plan) {
  const v1::JobSpec& spec = runs.job().job();
  std::string rows = fmt::format("A row is {} of up to {} tokens, and a batch has about {} tokens",
                                 spec.line_by_line() ? "one text" : "a block",
                                 fmt::group_digits(runs.lengths().longest()),
                                 fmt::group_digits(runs.batch_rows() * runs.typical_length()));
  if (spec.task() == "masked-lm") {
    rows += fmt::format(", of which {:g}% are scored", 100 * spec.mlm_probability());
  }
  return {rows + ".",
          fmt::format("Logits over the vocabulary of {} are made for at most {} tokens at a time.",
                      fmt::group_digits(runs.config().vocab_size),
                      fmt::group_digits(vocabulary_chunk(traits_of(plan.devices(0).device()))))};
}

std::vector<std::string> embedding_notes(const DryRuns& runs, const v1::Plan& plan) {
  const v1::PreparedJob& job = runs.job();
  std::vector<std::string> notes{
      fmt::format("An embedding is {}{}.",
                  job.job().pooling() == "cls" ? "the state of a text's first token"
                                               : "the mean of the states of a text's tokens",
                  job.normalize_embeddings() ? ", scaled to length 1" : "")};
  if (job.purpose() == v1::PURPOSE_PREDICT) return notes;

  std::string loss = fmt::format("The loss is {}", job.job().loss());
  if (embedding_loss_named(job.job().loss()).spans_batch) {
    loss += fmt::format(", over all {} rows of a batch however it is split", runs.batch_rows());
    const auto takes_several = [&](const v1::DevicePlan& part) {
      return int64_t{part.batch_share()} * runs.typical_length() > part.micro_batch_tokens();
    };
    if (runs.trains() && plan.fits() && std::ranges::any_of(plan.devices(), takes_several)) {
      loss += ", so all of a device's micro-batches but one go forward twice";
    }
  }
  notes.push_back(loss + ".");
  return notes;
}

}  // namespace

std::vector<std::string> task_notes(const DryRuns& runs, const v1::Plan& plan) {
  if (runs.config().head == Head::kVocabulary) return language_notes(runs, plan);
  if (runs.config().head == Head::kPooling) return embedding_notes(runs, plan);
  return {};
}

}  // namespace berth
