// Each token predicts the next.

#include "engine/tasks/language.h"

namespace berth {
namespace {

class CausalObjective final : public LanguageObjective {
 public:
  CausalObjective() : LanguageObjective(1) {}

  void prepare(Batch& batch) const override {
    for (BatchRow& row : batch.all) row.example.annotations = row.example.ids.subspan(1);
  }
};

}  // namespace

const TaskDefinition kCausalLmTask{
    .name = "causal-lm",
    .alias = "clm",
    .keys = {"line_by_line", "append_eos_token", "format fasta"},
    .resolve = [](v1::JobSpec& job) { job.set_line_by_line(job.line_by_line()); },
    .metrics = [](auto&) { return NameList{"perplexity"}; },
    .columns = [](auto&) { return kCorpusNeeds; },
    .tokenize = [](auto& all) { encode_corpora(all, /*causal=*/true); },
    .head = Head::kVocabulary,
    .configure = [](auto& job, auto& model) { require_language_model(job.job(), model, true); },
    .plan_notes = [](auto& plan) { return language_notes(plan); },
    .objective = construct<Objective, CausalObjective>,
    .scorer = construct<Scorer, PerplexityScorer>,
    .architectures = {"LMHeadModel", "ForCausalLM"},
    .inherited = {"line_by_line"}};

}  // namespace berth
