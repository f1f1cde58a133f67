#include "engine/tasks/search/mining.h"

#include <fmt/format.h>

#include <unordered_set>

namespace berth {
namespace {

struct MeanScore {
  double sum = 0;
  int64_t count = 0;

  void add(std::span<const Hit> hits) {
    for (const Hit& hit : hits) sum += hit.score;
    count += std::ssize(hits);
  }
  double value() const { return ratio(sum, static_cast<double>(count)); }
};

}  // namespace

Miner::Miner(const Scoring& scoring, const TokenFile& rows)
    : options_(scoring.job.mining()),
      rows_(rows),
      retrieval_(scoring, options_.range_max(), /*finds_relevant=*/false) {}

void Miner::add(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) {
  for (size_t i = 0; i < rows.size(); ++i) {
    require_finite(rows[i].example, outputs[i]);
    retrieval_.add(rows[i].example, outputs[i]);
  }
}

std::string Miner::text_of(const TextId& text) const {
  const auto [row, index] = Retrieval::row_and_text(text);
  const Example example = rows_.row(row);
  return json_string(example.text_of(example.words[index]));
}

// A text that differs from a positive only where the model cannot see is a copy of it too.
std::vector<Hit> Miner::negatives_of(const Retrieval::Found& found) const {
  const double lowest = std::ranges::min(found.relevant, {}, &Retrieval::Judgement::score).score;
  double highest = INFINITY;
  if (options_.has_absolute_margin()) highest = lowest - options_.absolute_margin();
  if (options_.has_relative_margin()) {
    highest = std::min(highest, lowest - std::abs(lowest) * options_.relative_margin());
  }
  std::unordered_set<uint64_t> taken;
  for (const auto& positive : found.relevant) taken.insert(positive.document.tokens);
  std::vector<Hit> negatives;
  for (int64_t rank = options_.range_min();
       rank < std::ssize(found.hits) && std::ssize(negatives) < options_.num_negatives(); ++rank) {
    const Hit& hit = found.hits[rank];
    if (hit.score <= highest && taken.insert(hit.document.tokens).second) {
      negatives.push_back(hit);
    }
  }
  return negatives;
}

std::string Miner::lists_of(std::string_view kind, std::span<const Hit> documents) const {
  std::vector<std::string> texts;
  std::vector<float> scores;
  for (const Hit& each : documents) {
    texts.push_back(text_of(each.document));
    scores.push_back(each.score);
  }
  return fmt::format(R"("{0}s":[{1}],"{0}_scores":[{2}])", kind, fmt::join(texts, ","),
                     fmt::join(scores, ","));
}

std::string Miner::finish(const PredictionWriter::Sink& sink) {
  int64_t queries = 0, short_of_negatives = 0;
  MeanScore of_positives, of_negatives;
  const int64_t documents = retrieval_.finish([&](const Retrieval::Found& found) {
    std::vector<Hit> positives;
    positives.reserve(found.relevant.size());
    for (const auto& each : found.relevant) positives.push_back({each.document, each.score});
    std::ranges::sort(positives, {}, [](const Hit& each) { return each.document.place; });
    const std::vector<Hit> negatives = negatives_of(found);
    sink(fmt::format("{{\"query\":{},{},{}}}\n", text_of(found.query),
                     lists_of("positive", positives), lists_of("negative", negatives)));
    ++queries;
    short_of_negatives += std::ssize(negatives) < options_.num_negatives() ? 1 : 0;
    of_positives.add(positives);
    of_negatives.add(negatives);
    rows_.release_pages();
  });
  std::string summary = fmt::format("Queries: {}. Documents: {}. Negatives: {}.", queries,
                                    documents, of_negatives.count);
  if (of_negatives.count > 0) {
    summary += fmt::format(" They score {:.3f} on average, and the positives {:.3f}.",
                           of_negatives.value(), of_positives.value());
  }
  if (short_of_negatives == 0) return summary;
  return summary + fmt::format(
                       " Queries with fewer than {}: {}. A higher --range_max or a smaller margin "
                       "may find more.",
                       options_.num_negatives(), short_of_negatives);
}

v1::Mining resolve_mining(v1::Mining mining) {
  for (const int32_t rank : {mining.num_negatives(), mining.range_min(), mining.range_max()}) {
    if (rank < 0 || rank > kMostRanks) bad_input("mining looks at ranks from 0 to {}", kMostRanks);
  }
  if (mining.num_negatives() == 0) mining.set_num_negatives(3);
  if (mining.range_max() == 0) {
    mining.set_range_max(
        std::min(kMostRanks, mining.range_min() + std::max(100, mining.num_negatives())));
  }
  if (mining.range_min() + mining.num_negatives() > mining.range_max()) {
    bad_input("the ranks from --range-min {} up to --range-max {} are too few for {} negatives",
              mining.range_min(), mining.range_max(), mining.num_negatives());
  }
  if (!std::isfinite(mining.absolute_margin() + mining.relative_margin())) {
    bad_input("a margin must be a finite number");
  }
  if (mining.relative_margin() >= 1) {
    bad_input("--relative-margin is a share, and so below 1: for 5%, write 0.05");
  }
  return mining;
}

}  // namespace berth
