// Each row's first text must pick its own second one, from all the batch's texts but the first.

#include <numeric>

#include "engine/tasks/losses/loss.h"

namespace berth {
namespace {

// The terms of `count` rows from `first` on, which in training must be all of them. Returns the
// scores that each of those gives to every row's second text, then to every row's third, and so on.
Tensor pick_positives(const Comparison& given, int64_t first, int64_t count) {
  Device& device = given.device;
  return over_cosines(given, kCosineScale, [&](Tensor texts) {
    const int64_t rows = texts.rows;
    const int64_t others = texts.cols / given.hidden_size - 1;
    const Tensor scores = device.arena().tensor(DType::kF32, count, others * rows);
    const Tensor d_scores = device.arena().like(scores);
    const auto text = [&](const Tensor& all, int64_t k) {
      return all.slice_cols(k * given.hidden_size, given.hidden_size);
    };
    const auto against = [&](const Tensor& all, int64_t k) {
      return all.slice_cols((k - 1) * rows, rows);
    };

    for (int64_t k = 1; k <= others; ++k) {
      device.run(Matmul{.c = against(scores, k),
                        .a = text(texts, 0).slice_rows(first, count),
                        .b = text(texts, k),
                        .transpose_b = true});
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

class RetrievalScorer final : public LossScorer {
 public:
  explicit RetrievalScorer(const Scoring& scoring) : LossScorer(scoring) {}

 private:
  // Takes some rows at a time, so that memory does not follow the square of their number.
  void add_batch(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) override {
    constexpr int64_t kRowsAtOnce = 256;
    for (int64_t first = 0; first < std::ssize(rows); first += kRowsAtOnce) {
      const int64_t count = std::min(kRowsAtOnce, std::ssize(rows) - first);
      const auto loss = [&](const Comparison& all) { return pick_positives(all, first, count); };
      const std::vector<float> scores = take(loss, rows, outputs, count);
      const size_t each = scores.size() / count;
      for (int64_t row = 0; row < count; ++row) {
        if (best_of(std::span(scores).subspan(row * each, each)) == first + row) found_ += 1;
      }
    }
  }

  void set_metrics(v1::Evaluation& result) override {
    (*result.mutable_metrics())["accuracy"] = found_ / rows();
  }

  double found_ = 0;
};

}  // namespace

const EmbeddingLoss kMultipleNegativesLoss{
    .name = "multiple-negatives",
    .aliases = {"MultipleNegativesRankingLoss", "CachedMultipleNegativesRankingLoss"},
    .labels = LabelKind::kNone,
    .spans_batch = true,
    .run = [](auto& given) { return pick_positives(given, 0, given.embeddings.rows); },
    .metrics = {"accuracy"},
    .scorer = construct<Scorer, RetrievalScorer>};

}  // namespace berth
