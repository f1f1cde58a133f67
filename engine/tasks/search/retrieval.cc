#include "engine/tasks/search/retrieval.h"

#include <algorithm>

#include "engine/data/columns.h"
#include "engine/tasks/score/ranking.h"
#include "engine/tasks/text_rows.h"

namespace berth {
namespace {

class SearchScorer final : public Scorer {
 public:
  SearchScorer(const Scoring& scoring, std::unique_ptr<Scorer> of_loss)
      : retrieval_(scoring, kScoredRanks, /*finds_relevant=*/true), of_loss_(std::move(of_loss)) {}

  bool is_finite() const override {
    return Scorer::is_finite() && (!of_loss_ || of_loss_->is_finite());
  }
  double loss() const override { return of_loss_ ? of_loss_->loss() : kNoScore; }

 private:
  void add_batch(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) override {
    if (of_loss_) of_loss_->add(rows, outputs);
    for (size_t i = 0; i < rows.size(); ++i) retrieval_.add(rows[i].example, outputs[i]);
  }

  void set_metrics(v1::Evaluation& result) override {
    if (of_loss_) *result.mutable_metrics() = of_loss_->finish().metrics();
    RankingScores scores;
    result.set_documents(retrieval_.finish([&](const Retrieval::Found& found) {
      std::unordered_map<uint64_t, float> gains;
      std::vector<float> relevant, ranked;
      for (const Retrieval::Judgement& each : found.relevant) {
        relevant.push_back(gains[each.document.key] = each.gain);
      }
      for (const Hit& hit : found.hits) ranked.push_back(gains[hit.document.key]);
      scores.add(ranked, relevant);
    }));
    scores.report(kSearchMetrics.size(), result);
  }

  Retrieval retrieval_;
  std::unique_ptr<Scorer> of_loss_;
};

}  // namespace

Similarity similarity_of_job(const v1::PreparedJob& job) {
  if (job.similarity().empty()) return Similarity::kCosine;
  const auto* found = std::ranges::find(kSimilarityNames, job.similarity());
  if (found == std::end(kSimilarityNames)) {
    bad_input("the model's similarity_fn_name is {:.80?}; set that key to one of {}",
              job.similarity(), fmt::join(kSimilarityNames, ", "));
  }
  return static_cast<Similarity>(found - std::begin(kSimilarityNames));
}

int64_t most_queries(const v1::PreparedJob& job) {
  const bool is_benchmark =
      job.purpose() == v1::PURPOSE_EVALUATE && job.data().corpus_documents() > 0;
  return is_benchmark || job.purpose() == v1::PURPOSE_MINE ? INT64_MAX : 10'000;
}

Retrieval::Retrieval(const Scoring& scoring, int64_t depth, bool finds_relevant)
    : job_(scoring.job),
      scratch_dir_(scoring.scratch_dir),
      host_(scoring.host),
      depth_(depth),
      finds_relevant_(finds_relevant),
      similarity_(similarity_of_job(scoring.job)),
      judgements_(scoring.scratch_dir) {}

std::pair<int64_t, int64_t> Retrieval::row_and_text(const TextId& text) {
  return {text.place / kMaxTextsPerRow, text.place % kMaxTextsPerRow};
}

void Retrieval::add(const Example& row, std::span<const float> output) {
  const std::vector<Keyed> keyed = keyed_values(row);
  const int64_t texts = std::ssize(row.text_ends()), width = std::ssize(output) / texts;
  const int64_t place = rows_++ * kMaxTextsPerRow;
  const auto id = [&](int64_t text) {
    return TextId{keyed[text].key, place + text, text_hash(row, text)};
  };
  const auto embedding = [&](int64_t text) { return output.subspan(text * width, width); };
  if (!search_) {
    search_.emplace(scratch_dir_, host_,
                    ExactSearch::Options{width, similarity_, depth_, most_queries(job_),
                                         std::bind_front(&Retrieval::passes_over, this)});
  }
  if (keyed.size() == 1) {
    close_queries();
    return search_->add_document(id(0), embedding(0));
  }

  const uint64_t query = keyed[0].key;
  search_->add_query(id(0), embedding(0));
  if (texts == 1) {
    for (const Keyed& judged : std::span(keyed).subspan(1)) {
      judgements_.add({query, {judged.key}, judged.value});
    }
    return;
  }
  judgements_.add({query, id(1), 1, similarity_of(similarity_, embedding(0), embedding(1))});
  judgements_.add({query, id(0), kGainOfItself});
  for (int64_t text = 1; text < texts && job_.data().corpus_documents() == 0; ++text) {
    search_->add_document(id(text), embedding(text));
  }
}

// Of several judgements of one document, that with the highest gain stays.
void Retrieval::close_queries() {
  if (sorted_) return;
  const std::span<Judgement> all = judgements_.items();
  std::ranges::sort(all, {}, [](const Judgement& each) {
    return std::tuple(each.query, each.document.key, -each.gain, each.document.place);
  });
  const auto copies = std::ranges::unique(
      all, {}, [](const Judgement& each) { return std::pair(each.query, each.document.key); });
  sorted_ = all.first(copies.begin() - all.begin());
  search_.value().close_queries();
}

std::span<const Retrieval::Judgement> Retrieval::judgements_of(uint64_t query) const {
  return std::ranges::equal_range(sorted_.value(), query, {}, &Judgement::query);
}

bool Retrieval::passes_over(uint64_t query, uint64_t document) const {
  const auto judged = std::ranges::equal_range(
      judgements_of(query), document, {}, [](const Judgement& each) { return each.document.key; });
  return !judged.empty() && (!finds_relevant_ || judged.front().gain == kGainOfItself);
}

int64_t Retrieval::finish(const std::function<void(const Found&)>& visit) {
  close_queries();
  search_.value().finish([&](const TextId& query, std::span<const Hit> hits) {
    Found found{.query = query, .hits = hits};
    std::ranges::copy_if(judgements_of(query.key), std::back_inserter(found.relevant),
                         [](const Judgement& each) { return each.gain > 0; });
    visit(found);
  });
  return search_.value().documents();
}

std::unique_ptr<Scorer> make_search_scorer(const Scoring& scoring,
                                           std::unique_ptr<Scorer> of_loss) {
  return std::make_unique<SearchScorer>(scoring, std::move(of_loss));
}

int64_t search_disk_bytes(const v1::PreparedJob& job, const ModelConfig& config) {
  constexpr int64_t kBytesBesideVector = 128;  // Its entry, and its judgements.
  const int64_t queries = job.data().validation_rows() - job.data().corpus_documents();
  const int64_t texts = job.data().corpus_documents() > 0 ? 1 : config.texts_per_row;
  return queries * texts * (config.embedding_size() * size_of(DType::kF32) + kBytesBesideVector) +
         std::min(queries, most_queries(job)) * kScoredRanks * int64_t{sizeof(Hit)};
}

}  // namespace berth
