#include "engine/tasks/losses/loss.h"

#include <bit>
#include <cmath>

#include "engine/tasks/text_rows.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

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
void take_nested_loss(const LossFunction& loss, const LossOperands& given) {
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
    LossOperands cut = given;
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

Tensor over_cosines(const LossOperands& given, float scale,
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

Tensor over_pair_cosines(const LossOperands& given, float scale, const PairLoss& loss) {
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

Tensor over_documents(const LossOperands& given, bool by_distance, const ListLoss& loss) {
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

}  // namespace berth
