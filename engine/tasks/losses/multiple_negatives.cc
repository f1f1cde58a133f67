// Each row's first text must pick its own second one, from all the batch's texts but the first.
// Another text that is right for it, such as a copy of its own, is not among those.

#include <numeric>

#include "engine/tasks/losses/loss_scorer.h"
#include "engine/tasks/losses/right_answers.h"
#include "engine/tasks/score/answer_pool.h"
#include "engine/tasks/text_rows.h"

namespace berth {
namespace {

// The terms of `count` rows from `first` on, which in training must be all of them. Returns the
// scores that each of those gives to every row's second text, then to every row's third, and so on.
Tensor pick_positives(const LossOperands& given, const RightAnswers& right, int64_t first,
                      int64_t count) {
  Device& device = given.device;
  return over_cosines(given, cosine_scale(given.job), [&](Tensor texts) {
    const int64_t rows = texts.rows;
    const int64_t others = given.texts_per_row() - 1;
    const Tensor scores = device.arena().tensor(DType::kF32, count, others * rows);
    const Tensor d_scores = device.arena().like(scores);
    const auto text = [&](const Tensor& all, int64_t k) {
      return all.slice_cols(k * given.width, given.width);
    };
    const auto against = [&](const Tensor& all, int64_t k) {
      return all.slice_cols((k - 1) * rows, rows);
    };

    const bool masks = !right.are_unique();
    if (masks) {
      upload_rows(device, scores,
                  [&](int64_t row, std::span<float> mask) { right.mask(first + row, mask); });
    }
    for (int64_t k = 1; k <= others; ++k) {
      device.run(Matmul{.c = against(scores, k),
                        .a = text(texts, 0).slice_rows(first, count),
                        .b = text(texts, k),
                        .transpose_b = true,
                        .accumulate = masks});
    }
    std::vector<int32_t> own(count);
    std::iota(own.begin(), own.end(), first);
    device.run(CrossEntropy{given.loss, d_scores, scores,
                            upload_vector(device, DType::kI32, count, std::move(own)),
                            given.row_weight});
    for (int64_t k = 1; given.trains() && k <= others; ++k) {
      device.run(Matmul{.c = text(given.d_embeddings, 0),
                        .a = against(d_scores, k),
                        .b = text(texts, k),
                        .accumulate = k > 1});
      device.run(Matmul{.c = text(given.d_embeddings, k),
                        .a = against(d_scores, k),
                        .b = text(texts, 0),
                        .transpose_a = true});
    }
    return scores;
  });
}

Tensor multiple_negatives_loss(const LossOperands& given) {
  // A rehearsal has only some of the batch's rows, and a dry run none.
  const bool has_all_rows = std::ssize(given.rows) == given.embeddings.rows;
  const RightAnswers right(given.rows.first(has_all_rows ? given.rows.size() : 0),
                           given.texts_per_row());
  return pick_positives(given, right, 0, given.embeddings.rows);
}

void require_wrong_answers(const v1::JobSpec& job, const TokenFile& rows) {
  for (int64_t index = 0; index < rows.rows(); ++index) {
    const Example row = rows.row(index);
    for (int64_t negative = 2; negative < std::ssize(row.text_ends()); ++negative) {
      if (text_hash(row, negative) != text_hash(row, 1)) return;
    }
  }
  constexpr std::string_view kAdvice =
      "Check text_columns and max_length, or add a column of negatives";
  require_contrast_in_batch(
      job, rows, {"positive", [](const Example& row) { return text_hash(row, 1); }, kAdvice});
  require_contrast_in_batch(
      job, rows, {"anchor", [](const Example& row) { return text_hash(row, 0); }, kAdvice});
}

// The loss is taken batch by batch, and so is the accuracy, with one exception. Where answers
// repeat, a batch may hold few or many of them, as the order of the rows has it. So if the whole
// file has no more than a batch could hold, each anchor is ranked against them all.
class InBatchScorer final : public LossScorer {
 public:
  explicit InBatchScorer(const Scoring& scoring)
      : LossScorer(scoring), scratch_dir_(scoring.scratch_dir) {}

 private:
  // Takes some rows at a time, so that memory does not follow the square of their number.
  void add_batch(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) override {
    const RightAnswers right(rows, texts_per_row());
    for (int64_t first = 0; first < std::ssize(rows); first += kRowsRankedAtOnce) {
      const int64_t count = std::min(kRowsRankedAtOnce, std::ssize(rows) - first);
      const auto loss = [&](const LossOperands& all) {
        return pick_positives(all, right, first, count);
      };
      const std::vector<float> scores = take(loss, rows, outputs, count);
      const size_t each = scores.size() / count;
      for (int64_t row = 0; row < count; ++row) {
        if (!right.has_wrong_answer(first + row)) continue;
        anchors_.add(true, best_of(std::span(scores).subspan(row * each, each)) == first + row);
      }
    }
    add_to_pool(rows, outputs);
  }

  void add_to_pool(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) {
    if (batches_++ == 0) pool_.emplace(scratch_dir_, std::ssize(rows) * (texts_per_row() - 1));
    for (size_t i = 0; i < rows.size() && !pool_->has_overflowed(); ++i) {
      const Example& row = rows[i].example;
      const std::span<const float> embeddings = outputs[i];
      const int64_t texts = std::ssize(row.text_ends());
      const size_t width = embeddings.size() / texts;
      pool_->add_anchor(text_hash(row, 0), text_hash(row, 1), embeddings.first(width));
      for (int64_t text = 1; text < texts; ++text) {
        pool_->add_answer(text_hash(row, text), embeddings.subspan(text * width, width));
      }
    }
  }

  double loss() const override { return anchors_.seen() ? Scorer::loss() : kNoScore; }

  void set_metrics(v1::Evaluation& result) override {
    const bool pooled = batches_ > 1 && !pool_->has_overflowed();
    (*result.mutable_metrics())["accuracy"] = pooled ? pool_->accuracy() : anchors_.recall();
  }

  fs::path scratch_dir_;
  Counts anchors_;  // Those that have a wrong answer in their batch.
  std::optional<AnswerPool> pool_;
  int64_t batches_ = 0;
};

}  // namespace

const EmbeddingLoss kMultipleNegativesLoss{
    .name = "multiple-negatives",
    .aliases = {"MultipleNegativesRankingLoss", "CachedMultipleNegativesRankingLoss"},
    .keys = {"scale", "matryoshka_dims"},
    .labels = LabelKind::kNone,
    .spans_batch = true,
    .require_contrast = require_wrong_answers,
    .run = multiple_negatives_loss,
    .metrics = {"accuracy"},
    .scorer = construct<Scorer, InBatchScorer>};

}  // namespace berth
