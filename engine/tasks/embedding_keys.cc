#include "engine/tasks/embedding_keys.h"

#include <fmt/format.h>

#include "engine/tasks/losses/loss.h"
#include "engine/tasks/search/exact_search.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

void resolve_pooling(v1::JobSpec& job) {
  Choices choices;
  for (const auto& [name, pooling] : kPoolingNames) choices.supported.push_back(name);
  std::vector<std::string> modes;
  for (const std::string& mode : pooling_modes(job.pooling())) {
    modes.push_back(choose("pooling", mode.empty() ? job.pooling() : mode, choices));
    if (std::ranges::count(modes, modes.back()) > 1) bad_key("pooling", "has {} twice", mode);
  }
  job.set_pooling(fmt::format("{}", fmt::join(modes, "+")));
}

void check_prompts(const v1::JobSpec& job) {
  for (const auto& [key, is_given] : {std::pair("prompt_name", job.has_prompt_name()),
                                      {"query_prompt", job.has_query_prompt()},
                                      {"document_prompt", job.has_document_prompt()}}) {
    if (is_given && job.has_use_prompts() && !job.use_prompts()) {
      bad_key(key, "has no effect with use_prompts: false");
    }
  }
  if (job.has_prompt_name() && (job.has_query_prompt() || job.has_document_prompt())) {
    bad_key("prompt_name", "gives every text one prompt, and so cannot go with {}",
            job.has_query_prompt() ? "query_prompt" : "document_prompt");
  }
}

void resolve_embedding_loss(v1::JobSpec& job) {
  if (same_word(job.loss(), "MatryoshkaLoss") || same_word(job.loss(), "matryoshka")) {
    bad_key("loss",
            "is the one within: set matryoshka_dims, as in [384, 128, 64], beside any loss");
  }
  Choices choices;
  for (const EmbeddingLoss* loss : kEmbeddingLosses) {
    choices.supported.push_back(loss->name);
    for (const auto alias : loss->aliases) choices.aliases.emplace_back(alias, loss->name);
  }
  job.set_loss(choose_loss_named(job.loss(), choices));

  const EmbeddingLoss& loss = *embedding_loss_of(job);
  for (const auto& [key, is_given] : {std::pair("scale", job.has_scale()),
                                      {"margin", job.has_margin()},
                                      {"matryoshka_dims", !job.matryoshka_dims().empty()},
                                      {"label_columns", !job.label_columns().empty()}}) {
    if (is_given && std::ranges::count(loss.keys, key) == 0) {
      bad_key(key, "has no effect with the {} loss", loss.name);
    }
  }
  // See RankingLoss.
  require_number("scale", job.scale(), &loss != &kCosentLoss || job.scale() <= 32,
                 "at most 32 for cosent");
}

void check_embedding_labels(const v1::JobSpec& job) {
  const LabelKind labels = embedding_columns(job).kind;
  if (!job.has_loss() && !job.label_columns().empty()) {
    bad_key("label_columns", "is for a teacher's scores, and so needs `loss: margin-mse`");
  }
  if (labels == LabelKind::kNone && job.has_label_column()) {
    bad_key("label_column",
            "cannot be used by the {} loss, which takes every row as a match. Keep only "
            "the matching rows, or choose the cosine, cosent, contrastive or softmax loss",
            job.loss());
  }
  if (labels != LabelKind::kClass && !job.labels().empty()) {
    bad_key("labels", "names classes, but task is {}, and only `loss: softmax` has any",
            task_and_loss(job));
  }
  if (labels != LabelKind::kClass && job.has_positive_label()) {
    bad_key("positive_label", "names a class, but task is {}, and only `loss: softmax` has any",
            task_and_loss(job));
  }
  const auto& range = job.score_range();
  if (range.empty()) return;
  if (range.size() != 2 || !std::isfinite(range[1] - range[0]) || range[0] >= range[1]) {
    bad_key("score_range", "must be the lowest score and the highest, as in [0, 5], not [{:.60}]",
            fmt::format("{}", fmt::join(range, ", ")));
  }
  if (labels != LabelKind::kScore) {
    bad_key("score_range", "is for the scores of pairs, but the {} loss reads none", job.loss());
  }
}

}  // namespace

ColumnNeeds embedding_columns(const v1::JobSpec& job) {
  using Label = ColumnNeeds::Label;
  const EmbeddingLoss* loss = embedding_loss_of(job);
  const LabelKind kind = loss != nullptr ? loss->labels : LabelKind::kScore;
  if (kind == LabelKind::kScores) {
    return {.texts = ColumnNeeds::Texts::kPairOrMore, .kind = kind};
  }
  if (kind != LabelKind::kNone && (job.has_loss() || job.has_label_column())) {
    return {.texts = ColumnNeeds::Texts::kPair, .kind = kind};
  }
  return {.texts = ColumnNeeds::Texts::kPairOrMore,
          .label = loss != nullptr ? Label::kRefused : Label::kOptional,
          .kind = kind,
          .unlabelled_loss = (loss != nullptr ? *loss : kMultipleNegativesLoss).name};
}

void resolve_embedding(v1::JobSpec& job) {
  if (job.has_pooling()) resolve_pooling(job);
  check_prompts(job);
  if (job.has_similarity_fn_name()) {
    job.set_similarity_fn_name(
        choose("similarity_fn_name", job.similarity_fn_name(),
               {.supported = {std::begin(kSimilarityNames), std::end(kSimilarityNames)}}));
  }
  if (job.has_loss()) resolve_embedding_loss(job);
  constexpr int kMostSizes = 32;
  const auto& sizes = job.matryoshka_dims();
  if (sizes.size() > kMostSizes) bad_key("matryoshka_dims", "may list {} sizes", kMostSizes);
  for (const int32_t size : sizes) {
    if (size < 1 || std::ranges::count(sizes, size) > 1) {
      bad_key("matryoshka_dims", "must be different sizes from 1 up, but has {}{}", size,
              size < 1 ? "" : " twice");
    }
  }
  check_embedding_labels(job);
}

}  // namespace berth
