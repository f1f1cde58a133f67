#include "engine/tasks/losses/loss_scorer.h"

#include "common/units.h"

namespace berth {
namespace {

class SimilarityScorer final : public LossScorer {
 public:
  SimilarityScorer(const EmbeddingLoss& loss, const Scoring& scoring)
      : LossScorer(scoring), loss_(loss), correlation_(scoring.scratch_dir) {}

 private:
  void add_batch(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) override {
    const std::vector<float> cosines = take(loss_.run, rows, outputs, std::ssize(rows));
    for (size_t i = 0; i < rows.size(); ++i) {
      correlation_.add(cosines[i], rows[i].example.score);
      has_compared_ = has_compared_ || rows[i].example.score != rows[0].example.score;
    }
  }

  double loss() const override {
    return has_compared_ || !loss_.spans_batch ? Scorer::loss() : kNoScore;
  }

  void set_metrics(v1::Evaluation& result) override { correlation_.finish(result); }

  const EmbeddingLoss& loss_;
  Correlation correlation_;
  bool has_compared_ = false;
};

class NegativesScorer final : public LossScorer {
 public:
  NegativesScorer(const EmbeddingLoss& loss, const Scoring& scoring)
      : LossScorer(scoring), loss_(loss) {}

 private:
  // The loss copies each embedding a few times, so it is given few rows at once.
  void add_batch(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) override {
    const size_t at_once = ceil_div(kRowsRankedAtOnce, texts_per_row());
    for (size_t first = 0; first < rows.size(); first += at_once) {
      const auto some = rows.subspan(first, std::min(at_once, rows.size() - first));
      const std::vector<float> values =
          take(loss_.run, some, outputs.subspan(first, some.size()), loss_.terms_in(some));
      auto positive = values.begin();
      for (const BatchRow& row : some) {
        const int64_t documents = std::ssize(row.example.text_ends()) - 1;
        for (int64_t i = 1; i < documents; ++i) triplets_.add(true, positive[0] < positive[i]);
        positive += documents;
      }
    }
  }

  void set_metrics(v1::Evaluation& result) override {
    if (!loss_.metrics.empty()) (*result.mutable_metrics())["accuracy"] = triplets_.recall();
  }

  const EmbeddingLoss& loss_;
  Counts triplets_;
};

}  // namespace

std::vector<float> LossScorer::take(const LossFunction& loss, std::span<const BatchRow> rows,
                                    std::span<const RowOutput> outputs, int64_t terms) {
  const int64_t width = std::ssize(outputs[0]) / std::ssize(rows[0].example.text_ends());
  return device_.run([&](Device& device) {
    const Tensor sum = upload_vector<float>(device, DType::kF32, 1, {0});
    const Tensor embeddings =
        device.arena().tensor(DType::kF32, std::ssize(rows), texts_per_row() * width);
    upload_rows(device, embeddings, [&](int64_t row, std::span<float> values) {
      std::ranges::copy(outputs[row], values.begin());
    });
    // A loss that is one term for the batch counts once for each row.
    const LossOperands given{
        device, job_.job(), width, embeddings, rows, sum, static_cast<float>(terms)};
    std::vector<float> predictions;
    {
      const ArenaScope scratch(device.arena());
      predictions = download_floats(device, loss(given));
    }
    if (!job_.job().matryoshka_dims().empty()) {
      device.run(Zero{sum});
      take_nested_loss(loss, given);
    }
    if (!device.is_dry()) add_loss(download_floats(device, sum)[0], static_cast<double>(terms));
    return predictions;
  });
}

int64_t bytes_to_score_a_batch(const v1::PreparedJob& job, const ModelConfig& config) {
  // As they are gathered, as outputs, as the loss's operand, scaled, in a pool of answers, and
  // cut to a size.
  const int64_t copies_of_embeddings = job.job().matryoshka_dims().empty() ? 5 : 6;
  constexpr int64_t kCopiesOfScores = 3;  // The loss's, their gradient, and the scorer's.
  const int64_t rows = std::min<int64_t>(job.job().batch_size(), job.data().validation_rows());
  const int64_t for_each_text =
      copies_of_embeddings * config.embedding_size() + kCopiesOfScores * kRowsRankedAtOnce;
  return rows * config.texts_per_row * for_each_text * size_of(DType::kF32);
}

std::unique_ptr<Scorer> make_similarity_scorer(const EmbeddingLoss& loss, const Scoring& scoring) {
  return std::make_unique<SimilarityScorer>(loss, scoring);
}

std::unique_ptr<Scorer> make_negatives_scorer(const EmbeddingLoss& loss, const Scoring& scoring) {
  return std::make_unique<NegativesScorer>(loss, scoring);
}

}  // namespace berth
