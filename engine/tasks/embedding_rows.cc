#include "engine/tasks/embedding_rows.h"

#include "engine/data/collection.h"
#include "engine/tasks/documents.h"
#include "engine/tasks/losses/loss.h"
#include "engine/tasks/search/retrieval.h"

namespace berth {
namespace {

class EmbeddingEncoder final : public RowEncoder {
 public:
  using RowEncoder::RowEncoder;

  void encode_file(const ExampleSource& source) {
    const auto* collection = dynamic_cast<const Collection*>(&source);
    if (collection == nullptr || is_training_file()) return encode(source);
    if (mines()) {
      collection->read([&](const TextExample& row) { add(row); });
    } else {
      for (const Collection::Query& query : collection->queries()) add_judged_query(query);
    }
    const int64_t queries = rows_written();
    collection->read_corpus([&](const Collection::Document& document) {
      // Judgements go by id, but a copy of a positive is no negative under any id.
      const Keyed about{key_of_text(mines() ? document.text : document.id)};
      TextRowBuilder texts(RowTexts::kSeveral);
      if (!add_text(texts, {encode_text(document.text, kDocument), about, document.text})) return;
      write_texts({.line = document.line, .row = rows_written()}, texts.example(),
                  texts.is_truncated());
    });
    all_.summary.set_corpus_documents(rows_written() - queries);
    conclude(collection->findings());
  }

 private:
  static constexpr size_t kQuery = 0, kDocument = 1;
  static constexpr size_t kMostNegatives = kMaxTextsPerRow - 2;

  bool mines() const { return all_.use.purpose == v1::PURPOSE_MINE; }

  Encoding encode_text(std::string_view text, size_t column, bool retrieval = true) const {
    return all_.tokenizer.encode(all_.use.prompts.of(retrieval, column) + std::string(text),
                                 std::nullopt, all_.job.max_length());
  }

  // Returns false if it has no token.
  bool add_text(TextRowBuilder& texts, const Document& text) const {
    if (text.tokens.ids.empty()) return false;
    texts.add(text.tokens, text.about);
    if (mines()) texts.keep_text(text.text);
    return true;
  }

  void add_judged_query(const Collection::Query& query) {
    const TextExample row{.line = query.line, .row = rows_written()};
    TextRowBuilder texts(RowTexts::kSeveral);
    if (!add_text(texts, {encode_text(query.text, kQuery), {key_of_text(query.id)}})) {
      return write(row, {}, /*truncated=*/false);
    }
    for (const auto& [document, grade] : query.judgements) {
      if (grade > 0) texts.add({key_of_text(document), grade});
    }
    if (query.is_in_corpus) texts.add({key_of_text(query.id), kGainOfItself});
    write_texts(row, texts.example(), texts.is_truncated(), key_of_text(query.text));
  }

  void add(const TextExample& row) override {
    const bool ranks = row.labels.empty() || all_.needs.kind == LabelKind::kScores;
    if (ranks && row.texts.size() > 1) return add_query(row);
    TextRowBuilder texts(RowTexts::kSeveral);
    for (size_t i = 0; i < row.texts.size(); ++i) {
      if (add_text(texts, {encode_text(row.texts[i], i, /*retrieval=*/false)})) continue;
      return write(row, {}, /*truncated=*/false);
    }
    Example example = texts.example();
    if (!row.labels.empty() && all_.needs.has_classes()) {
      example.class_id = class_id(row);
    } else if (!row.labels.empty()) {
      example.score = read_score(row);
    }
    has_loss_ = true;
    write_texts(row, example, texts.is_truncated());
  }

  // It makes a row of each positive, with all the negatives.
  void add_query(const TextExample& row) {
    const Documents found = documents_.read(
        row, {.takes_margins = true, .keeps_copies = !needs_negatives() && !row.lists_texts},
        [&](std::string_view document) { return encode_text(document, kDocument); });
    if (loss_ == &kMarginMseLoss && !found.have_scores && found.positives < found.all.size()) {
      file_.refuse(row.line,
                   "the row has negatives, but no scores for the margin-mse loss. Set "
                   "label_column, or `loss: multiple-negatives`");
    }
    const Document query{
        encode_text(row.texts[0], kQuery), {key_of_text(row.texts[0])}, row.texts[0]};
    bool is_first = true;
    const bool has_positive = found.for_each_positive([&](std::span<const Document> list) {
      std::span<const Document> negatives = list.subspan(1);
      // To mining they are only more documents, and so are needed once and in any rows.
      if (mines() && !std::exchange(is_first, false)) negatives = {};
      for (; mines() && negatives.size() > kMostNegatives;
           negatives = negatives.subspan(kMostNegatives)) {
        write_query(row, query, list[0], negatives.first(kMostNegatives));
      }
      write_query(row, query, list[0], negatives);
    });
    if (!has_positive) no_positive_.add(row.line);
  }

  bool needs_negatives() const { return loss_ != nullptr && loss_->has_term_for_each_negative; }

  void write_query(const TextExample& row, const Document& query, const Document& positive,
                   std::span<const Document> negatives) {
    const bool has_term = !negatives.empty() || !needs_negatives();
    if (!has_term && is_training_file()) return no_negatives_.add(row.line);
    if (negatives.size() > kMostNegatives) {
      file_.refuse(row.line, "the row has {} negatives, and the limit is {}", negatives.size(),
                   kMostNegatives);
    }
    TextRowBuilder texts(RowTexts::kSeveral);
    const auto add_one = [&](const Document& each) { return add_text(texts, each); };
    if (!add_one(query) || !add_one(positive) || !std::ranges::all_of(negatives, add_one)) {
      return write(row, {}, /*truncated=*/false);
    }
    has_loss_ = has_loss_ || has_term;
    write_texts(row, texts.example(), texts.is_truncated(), query.about.key);
  }

  float read_score(const TextExample& row) {
    if (loss_ == &kContrastiveLoss) {
      if (const std::optional<bool> matches = parse_truth(row.labels[0])) return *matches ? 1 : 0;
    }
    const float score = scores_.read(row.line, row.labels[0]);
    if (loss_ == &kContrastiveLoss && (score < 0 || score > 1)) {
      file_.refuse(
          row.line,
          "the label {} is not from 0 to 1, as the contrastive loss needs. Give the scale, "
          "as in `score_range: [0, 5]`",
          excerpt(row.labels[0]));
    }
    if (std::abs(score) > 1 && (loss_ == nullptr || !loss_->takes_any_scale)) {
      file_.refuse(row.line,
                   "the score {} is one that a cosine cannot reach. Give the scale, as in "
                   "`score_range: [0, 5]`, or set `loss: cosent`, which takes any",
                   excerpt(row.labels[0]));
    }
    return score;
  }

  void finish(Findings& findings) override {
    scores_.finish();
    documents_.finish(findings);
    if (rows_written() == 0 && no_negatives_.count() > 0) {
      bad_input(
          "{}: no row has a negative, which the {} loss needs. `berth mine` finds some, and `loss: "
          "multiple-negatives` can do without",
          file_.name, loss_->name);
    }
    findings.skip(file_, no_negatives_, "with no negative");
    findings.skip(file_, no_positive_, "with no relevant document");
    if (!is_training_file()) all_.summary.set_validation_lacks_loss(!has_loss_);
  }

  const EmbeddingLoss* loss_ = embedding_loss_of(all_.job);
  bool has_loss_ = false;  // Whether some row has a term of it.
  LineTally no_negatives_, no_positive_;
  DocumentReader documents_{all_.job, file_};
  ScoreReader scores_{
      all_.job,
      file_,
      {"write a number such as 0.8, or set `loss: softmax` for classes", ", or set score_range"}};
};

}  // namespace

void tokenize_for_embeddings(const Tokenization& all) {
  const RowSources sources(all);
  for (size_t i = 0; i < all.writers.size(); ++i) {
    EmbeddingEncoder(all, all.writers[i], sources.classes).encode_file(*sources.files[i]);
  }
}

}  // namespace berth
