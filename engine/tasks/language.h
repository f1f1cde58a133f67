#pragma once

// What the tasks of a language model share.

#include "engine/data/corpus.h"
#include "engine/nn/vocabulary_head.h"
#include "engine/tasks/task.h"

namespace berth {

void encode_corpora(const Tokenization& all, bool causal);

// Throws kBadInput unless the model has tied outputs and is `causal` or not, as the task is.
void require_language_model(const v1::JobSpec& job, const ModelConfig& config, bool causal);

// `of_tokens` ends the sentence that counts a batch's tokens.
std::vector<std::string> language_notes(const PlanFacts& plan, std::string_view of_tokens = "");

// prepare() must make a row's annotations the target of each token in turn, or kNoTarget. A row's
// output is the sum of its tokens' losses, and their number.
class LanguageObjective : public Objective {
 public:
  explicit LanguageObjective(double scored_share) : scored_share_(scored_share) {}

  std::vector<int32_t> made_up_annotations(int32_t tokens) const final {
    return std::vector<int32_t>(tokens);
  }
  // That of a blind guess among 160,000 tokens.
  double loss_limit(const TokenFile& /*rows*/, int64_t /*classes*/) const override { return 12; }
  void add_gradients(const StepContext& step) const final;
  std::vector<RowOutput> infer(const Model& model, const MicroBatch& batch) const final;

 private:
  VocabularyLoss loss_for(const Forward& forward, const MicroBatch& batch, Tensor loss) const;

  double scored_share_;
};

class PerplexityScorer final : public RowScorer {
  void add_row(const Example& /*example*/, std::span<const float> sum_and_count) override {
    add_loss(sum_and_count[0], sum_and_count[1]);
  }

  void set_metrics(v1::Evaluation& result) override {
    (*result.mutable_metrics())["perplexity"] = std::exp(result.loss());
  }
};

}  // namespace berth
