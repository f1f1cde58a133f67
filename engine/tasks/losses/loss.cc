#include "engine/tasks/losses/loss.h"

#include <bit>
#include <cmath>

#include "engine/tasks/values.h"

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

// Whether two rows differ within any run of `length` that the file is cut into.
bool differ_within(const TokenFile& rows, int64_t length, const Contrast& contrast) {
  for (int64_t row = 1; row < rows.rows(); ++row) {
    if (row % length != 0 && contrast.of(rows.row(row)) != contrast.of(rows.row(row - 1)))
      return true;
  }
  return false;
}

}  // namespace

const Contrast kScoreContrast{
    .name = "score",
    .of = [](const Example& row) -> uint64_t { return std::bit_cast<uint32_t>(row.score); },
    .advice =
        "Add pairs with other scores or, if every pair is a match, remove the scores' column and "
        "set `loss: multiple-negatives`"};

void require_contrast_in_file(const v1::JobSpec& job, const TokenFile& rows,
                              const Contrast& contrast) {
  if (differ_within(rows, rows.rows(), contrast)) return;
  bad_input("{}: every row has the same {}, so the {} loss has nothing to compare. {}",
            job.train_file(), contrast.name, job.loss(), contrast.advice);
}

void require_contrast_in_batch(const v1::JobSpec& job, const TokenFile& rows,
                               const Contrast& contrast) {
  require_contrast_in_file(job, rows, contrast);
  if (job.batch_size() == 1) {
    bad_key("batch_size",
            "is 1, but the {} loss compares the rows of a batch with each other; raise it",
            job.loss());
  }
  if (!job.shuffle() && !differ_within(rows, job.batch_size(), contrast)) {
    bad_key("shuffle",
            "is false, and the rows of each batch then have the same {}, so the {} loss has "
            "nothing to compare; set it to true",
            contrast.name, job.loss());
  }
}

Tensor over_cosines(const Comparison& given, float scale,
                    const std::function<Tensor(Tensor)>& loss) {
  const auto by_text = [&](const Tensor& rows) {
    return rows.view(0, rows.size() / given.hidden_size, given.hidden_size);
  };
  const Tensor texts = by_text(given.embeddings);
  const Tensor scaled = given.device.arena().like(given.embeddings);
  given.device.run(NormalizeRows{by_text(scaled), texts, std::sqrt(scale)});
  const Tensor predictions = loss(scaled);
  if (given.trains()) {
    given.device.run(NormalizeRowsBackward{by_text(given.d_embeddings), texts, std::sqrt(scale)});
  }
  return predictions;
}

Tensor over_pair_cosines(const Comparison& given, float scale, const PairLoss& loss) {
  Device& device = given.device;
  return over_cosines(given, scale, [&](Tensor pairs) {
    const Tensor cosines = device.arena().tensor(DType::kF32, pairs.rows, 1);
    const Tensor d_cosines = device.arena().like(cosines);
    device.run(PairDots{cosines, pairs});
    device.run(
        loss(d_cosines, cosines, upload_each(device, pairs.rows, given.rows, &Example::score)));
    if (given.trains()) device.run(PairDotsBackward{given.d_embeddings, d_cosines, pairs});
    return cosines;
  });
}

std::vector<float> LossScorer::take(const std::function<Tensor(const Comparison&)>& loss,
                                    std::span<const BatchRow> rows,
                                    std::span<const RowOutput> outputs, int64_t terms) {
  const auto run_on = [&](Device& device) {
    const ArenaScope scope(device.arena());
    const Tensor sum = upload_vector<float>(device, DType::kF32, 1, {0});
    const Tensor embeddings =
        device.arena().tensor(DType::kF32, std::ssize(rows), std::ssize(outputs[0]));
    for (int64_t row = 0; row < embeddings.rows; ++row) {
      device.upload(embeddings.slice_rows(row, 1), outputs[row].data());
    }
    // A loss that is one term for the batch counts once for each row.
    const Tensor predictions = loss({device, embeddings.cols / texts_per_row_, embeddings, rows,
                                     sum, static_cast<float>(terms)});
    if (!device.is_dry()) add_loss(download_floats(device, sum)[0], static_cast<double>(terms));
    return download_floats(device, predictions);
  };
  if (!device_) {
    Device dry(host_->traits());
    run_on(dry);
    device_.emplace(*host_, dry.arena().peak_bytes());
  }
  return run_on(*device_);
}

int64_t bytes_to_score_a_batch(const v1::PreparedJob& job, const ModelConfig& config) {
  // As they are gathered, as outputs, as the loss's operand, scaled, and in a pool of answers.
  constexpr int64_t kCopiesOfEmbeddings = 5;
  constexpr int64_t kCopiesOfScores = 3;  // The loss's, their gradient, and the scorer's.
  const int64_t rows = std::min<int64_t>(job.job().batch_size(), job.data().validation_rows());
  const int64_t for_each_text =
      kCopiesOfEmbeddings * config.hidden_size + kCopiesOfScores * kRowsRankedAtOnce;
  return rows * config.texts_per_row * for_each_text * size_of(DType::kF32);
}

std::unique_ptr<Scorer> make_similarity_scorer(const EmbeddingLoss& loss, const Scoring& scoring) {
  return std::make_unique<SimilarityScorer>(loss, scoring);
}

}  // namespace berth
