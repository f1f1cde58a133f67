// Some tokens are hidden, and predicted from the rest.

#include <fmt/format.h>

#include "common/units.h"
#include "engine/tasks/language.h"
#include "engine/tasks/values.h"
#include "kernels/random.h"

namespace berth {
namespace {

void resolve_masked_lm(v1::JobSpec& job) {
  if (!job.has_mlm_probability()) job.set_mlm_probability(0.15);
  require_number("mlm_probability", job.mlm_probability(),
                 job.mlm_probability() > 0 && job.mlm_probability() <= 1, "above 0 and at most 1");
}

void tokenize_for_masking(const Tokenization& all) {
  const TokenRoles& roles = all.tokenizer.roles();
  if (!roles.mask)
    bad_input("task is masked-lm, but the tokenizer of {} has no mask_token", all.job.model());
  if (roles.size > all.limits.vocab_size || *roles.mask >= all.limits.vocab_size) {
    bad_input(
        "masking may use any of the tokenizer's {} tokens, but {} has a vocab_size of only {}",
        roles.size, all.job.model(), all.limits.vocab_size);
  }
  v1::MaskingTokens& tokens = *all.summary.mutable_masking();
  tokens.set_mask_id(*roles.mask);
  tokens.set_vocabulary_size(roles.size);
  tokens.mutable_special_ids()->Add(roles.special.begin(), roles.special.end());
  encode_corpora(all, /*causal=*/false);
}

void assume_masking(const Preparation& job) {
  v1::JobSpec& spec = *job.prepared.mutable_job();
  if (!spec.has_line_by_line()) spec.set_line_by_line(!job.config.family->joins_texts);
  job.prepared.mutable_data()->mutable_masking()->set_vocabulary_size(job.config.vocab_size);
}

void require_tokens_to_mask(const v1::PreparedJob& prepared, const TokenFile& rows) {
  constexpr double kHardlyAny = 0.01;  // Of tokens, to be expected in the whole run.
  const v1::JobSpec& job = prepared.job();
  const auto& special = prepared.data().masking().special_ids();
  const double epochs = job.has_max_steps() ? static_cast<double>(job.max_steps()) /
                                                  ceil_div(rows.rows(), job.batch_size())
                                            : job.num_train_epochs();
  int64_t maskable = 0;
  for (int64_t row = 0; row < rows.rows(); ++row) {
    maskable += std::ranges::count_if(
        rows.row(row).ids, [&](int32_t id) { return !std::ranges::binary_search(special, id); });
    if (static_cast<double>(maskable) * epochs * job.mlm_probability() >= kHardlyAny) return;
  }
  if (maskable == 0) {
    bad_input("{} has only special and unknown tokens, so there is nothing to mask",
              job.train_file());
  }
  bad_key("mlm_probability", "is {}, which leaves nothing to mask in {} tokens; raise it",
          job.mlm_probability(), maskable);
}

std::vector<std::string> masking_notes(const PlanFacts& plan) {
  return language_notes(
      plan, fmt::format(", of which {:g}% are scored", 100 * plan.job.job().mlm_probability()));
}

// Each token that is not special is chosen with mlm_probability. Of those, eight in ten become the
// mask token, one a random token, and one stays as it is.
class MaskedObjective final : public LanguageObjective {
 public:
  explicit MaskedObjective(const v1::PreparedJob& job)
      : LanguageObjective(job.job().mlm_probability()),
        probability_(job.job().mlm_probability()),
        tokens_(job.data().masking()) {}

  void prepare(Batch& batch) const override {
    for (BatchRow& row : batch.all) {
      std::vector<int32_t>& ids =
          batch.made.emplace_back(row.example.ids.begin(), row.example.ids.end());
      std::vector<int32_t>& targets = batch.made.emplace_back(ids.size(), kNoTarget);
      for (size_t i = 0; i < ids.size(); ++i) {
        const uint64_t key = line_key(derive_key(row.key, i), kMaskingSite, 0);
        if (uniform(key, 0) >= probability_ || is_special(ids[i])) continue;
        targets[i] = ids[i];
        if (uniform(key, 1) < 0.8) {
          ids[i] = tokens_.mask_id();
        } else if (uniform(key, 1) < 0.9) {
          ids[i] = static_cast<int32_t>(uniform(key, 2) * tokens_.vocabulary_size());
        }
      }
      row.example.ids = ids;
      row.example.annotations = targets;
    }
  }

 private:
  // No dropout layer has this number. It is part of every result.
  static constexpr uint32_t kMaskingSite = 0xffffffff;

  static double uniform(uint64_t key, uint32_t column) { return draw(key, column) * 0x1p-32; }

  bool is_special(int32_t id) const {
    return std::binary_search(tokens_.special_ids().begin(), tokens_.special_ids().end(), id);
  }

  double probability_;
  const v1::MaskingTokens& tokens_;
};

}  // namespace

const TaskDefinition kMaskedLmTask{
    .name = "masked-lm",
    .alias = "mlm",
    .keys = {"line_by_line", "mlm_probability", "format fasta"},
    .resolve = resolve_masked_lm,
    .metrics = [](auto&) { return NameList{"perplexity"}; },
    .columns = [](auto&) { return kCorpusNeeds; },
    .tokenize = tokenize_for_masking,
    .before_data = assume_masking,
    .check_training = require_tokens_to_mask,
    .head = Head::kVocabulary,
    .configure = [](auto& job, auto& model) { require_language_model(job.job(), model, false); },
    .plan_notes = masking_notes,
    .objective = construct<Objective, MaskedObjective>,
    .scorer = construct<Scorer, PerplexityScorer>,
    .architectures = {"ForMaskedLM", "ForPreTraining"},
    .inherited = {"line_by_line", "mlm_probability", "seed"}};

}  // namespace berth
