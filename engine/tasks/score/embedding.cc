#include "engine/tasks/score/embedding.h"

#include <cmath>
#include <vector>

#include "engine/tasks/embedding_losses.h"
#include "engine/tasks/score/classification.h"
#include "engine/tasks/score/correlation.h"
#include "engine/tasks/score/readouts.h"

namespace berth {
namespace {

// Pairs with a score, under the cosine loss or, if `ranks`, CoSENT.
class SimilarityScorer final : public Scorer {
 public:
  SimilarityScorer(bool ranks, const fs::path& scratch_dir)
      : ranks_(ranks), correlation_(scratch_dir) {}

 private:
  void add_batch(std::span<const BatchRow> rows, std::span<const Readout> readouts) override {
    std::vector<double> cosines;
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::span<const float> pair = readouts[i];
      const auto first = pair.first(pair.size() / 2);
      const auto second = pair.last(pair.size() / 2);
      cosines.push_back(dot(first, second) / (norm(first) * norm(second)));
      correlation_.add(cosines[i], rows[i].example.score);
      if (!ranks_) add_loss(std::pow(cosines[i] - rows[i].example.score, 2));
    }
    const auto weight = static_cast<double>(rows.size());
    if (ranks_) add_loss(weight * ranking_loss(rows, cosines), weight);
  }

  static double ranking_loss(std::span<const BatchRow> rows, std::span<const double> cosines) {
    double sum = 0;
    for (size_t low = 0; low < rows.size(); ++low) {
      for (size_t high = 0; high < rows.size(); ++high) {
        if (rows[low].example.score < rows[high].example.score) {
          sum += std::exp(kCosineScale * (cosines[low] - cosines[high]));
        }
      }
    }
    return std::log1p(sum);
  }

  void set_metrics(v1::Evaluation& result) override { correlation_.finish(result); }

  bool ranks_;
  Correlation correlation_;
};

// Each row's first text must pick its own second one, from all the batch's texts but the first.
class RetrievalScorer final : public Scorer {
 public:
  explicit RetrievalScorer(size_t texts_per_row) : texts_per_row_(texts_per_row) {}

 private:
  void add_batch(std::span<const BatchRow> /*rows*/, std::span<const Readout> readouts) override {
    const size_t width = readouts.front().size() / texts_per_row_;
    std::vector<std::span<const float>> candidates;
    std::vector<double> norms;
    for (size_t text = 1; text < texts_per_row_; ++text) {
      for (const Readout& readout : readouts) {
        candidates.push_back(std::span(readout).subspan(text * width, width));
        norms.push_back(norm(candidates.back()));
      }
    }
    std::vector<double> logits(candidates.size());
    for (int64_t row = 0; row < std::ssize(readouts); ++row) {
      const auto anchor = std::span(readouts[row]).first(width);
      const double scale = kCosineScale / norm(anchor);
      for (size_t i = 0; i < candidates.size(); ++i) {
        logits[i] = scale * dot(anchor, candidates[i]) / norms[i];
      }
      add_loss(cross_entropy<double>(logits, row));
      if (best_of<double>(logits) == row) found_ += 1;
    }
  }

  void set_metrics(v1::Evaluation& result) override {
    (*result.mutable_metrics())["accuracy"] = found_ / rows();
  }

  size_t texts_per_row_;
  double found_ = 0;
};

}  // namespace

std::unique_ptr<Scorer> make_embedding_scorer(const v1::PreparedJob& job,
                                              const fs::path& scratch_dir) {
  const std::string& loss = job.job().loss();
  if (loss == "softmax") return make_classification_scorer(job.data().labels_size());
  if (loss == "multiple-negatives") {
    return std::make_unique<RetrievalScorer>(job.data().texts_per_row());
  }
  return std::make_unique<SimilarityScorer>(/*ranks=*/loss == "cosent", scratch_dir);
}

}  // namespace berth
