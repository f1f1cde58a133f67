#include "engine/tasks/losses/loss.h"

#include <bit>
#include <cmath>

#include "engine/tasks/text_rows.h"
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

// Whether two rows differ within any run of `length` that the file is cut into.
bool differ_within(const TokenFile& rows, int64_t length, const Contrast& contrast) {
  for (int64_t row = 1; row < rows.rows(); ++row) {
    if (row % length != 0 && contrast.of(rows.row(row)) != contrast.of(rows.row(row - 1)))
      return true;
  }
  return false;
}

}  // namespace

int64_t EmbeddingLoss::terms_in(std::span<const BatchRow> rows) const {
  int64_t terms = 0;
  for (const BatchRow& row : rows) {
    terms += has_term_for_each_negative ? std::ssize(row.example.text_ends()) - 2 : 1;
  }
  return terms;
}

const EmbeddingLoss* embedding_loss_of(const v1::JobSpec& job) {
  const auto found = std::ranges::find(kEmbeddingLosses, job.loss(), &EmbeddingLoss::name);
  return found == kEmbeddingLosses.end() ? nullptr : *found;
}

// The dimensions that are cut are left as zeros. Those change no product or distance, and so get
// no gradient.
void take_nested_loss(const LossFunction& loss, const Comparison& given) {
  Device& device = given.device;
  if (given.job.matryoshka_dims().empty()) {
    loss(given);
    return;
  }
  if (given.trains()) device.run(Zero{given.d_embeddings});
  for (const int32_t size : given.job.matryoshka_dims()) {
    if (size > given.width) continue;  // Past truncate_dim.
    const auto leading = [&](const Tensor& all) { return given.by_text(all).slice_cols(0, size); };
    const ArenaScope scratch(device.arena());
    Comparison cut = given;
    cut.embeddings = device.arena().like(given.embeddings);
    if (given.trains()) cut.d_embeddings = device.arena().like(given.embeddings);
    device.run(Zero{cut.embeddings});
    device.run(NormalizeRows{leading(cut.embeddings), leading(given.embeddings)});
    loss(cut);
    if (!given.trains()) continue;
    device.run(NormalizeRowsBackward{leading(cut.d_embeddings), leading(given.embeddings)});
    device.run(Copy{.out = given.d_embeddings, .in = cut.d_embeddings, .accumulate = true});
  }
}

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
  const Tensor texts = given.by_text(given.embeddings);
  const Tensor scaled = given.device.arena().like(given.embeddings);
  given.device.run(NormalizeRows{given.by_text(scaled), texts, std::sqrt(scale)});
  const Tensor predictions = loss(scaled);
  if (given.trains()) {
    given.device.run(
        NormalizeRowsBackward{given.by_text(given.d_embeddings), texts, std::sqrt(scale)});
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

Tensor over_documents(const Comparison& given, bool by_distance, const ListLoss& loss) {
  Device& device = given.device;
  const int64_t most = given.texts_per_row();
  const int64_t size = given.embeddings.rows * (most - 1);
  std::vector<int32_t> places;
  for (int64_t row = 0; row < std::ssize(given.rows); ++row) {
    const auto query = static_cast<int32_t>(row * most);
    for (int32_t text = 1; text < std::ssize(given.rows[row].example.text_ends()); ++text) {
      places.insert(places.end(), {query, query + text});
    }
  }
  if (!device.is_dry()) places.resize(2 * size, -1);
  const Tensor indices = upload_vector(device, DType::kI32, 2 * size, std::move(places));
  const Tensor pairs = device.arena().tensor(DType::kF32, size, 2 * given.width);
  device.run(GatherRows{.out = given.by_text(pairs),
                        .lookups = {{{given.by_text(given.embeddings), indices}}}});

  const Tensor values = device.arena().tensor(DType::kF32, size, 1);
  const Tensor d_values = device.arena().like(values);
  device.run(by_distance ? Op(PairDistances{values, pairs}) : Op(PairDots{values, pairs}));
  device.run(Zero{d_values});
  const TextLists lists(given.rows, RowTexts::kSeveral, /*first_text=*/1);
  const Tensor labels = lists.upload_labels(device, size);
  device.run(loss(d_values, values, labels, lists.upload_offsets(device, given.embeddings.rows)));
  if (!given.trains()) return values;

  const Tensor d_pairs = device.arena().like(pairs);
  device.run(by_distance ? Op(PairDistancesBackward{d_pairs, d_values, values, pairs})
                         : Op(PairDotsBackward{d_pairs, d_values, pairs}));
  device.run(Zero{given.d_embeddings});
  device.run(ScatterAddRows{given.by_text(given.d_embeddings), indices, given.by_text(d_pairs)});
  return values;
}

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
    const Comparison given{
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
