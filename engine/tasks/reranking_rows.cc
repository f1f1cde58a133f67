#include "engine/tasks/reranking_rows.h"

#include "common/scratch_list.h"
#include "engine/tasks/documents.h"

namespace berth {
namespace {

class RerankingEncoder final : public RowEncoder {
  using RowEncoder::RowEncoder;

  bool takes_lists() const {
    return all_.job.loss() != kPairwiseLoss && all_.use.purpose != v1::PURPOSE_PREDICT;
  }

  void add(const TextExample& row) override {
    const bool takes_margins = all_.job.loss() == kMarginsLoss;
    const Documents found = documents_.read(
        row, {takes_margins, /*keeps_copies=*/all_.use.purpose == v1::PURPOSE_PREDICT},
        [&](std::string_view document) {
          Encoding pair = all_.tokenizer.encode(row.texts[0], document, all_.job.max_length());
          if (all_.limits.type_vocab_size < 2) pair.second_segment = std::ssize(pair.ids);
          return pair;
        });
    if (std::ranges::any_of(found.all, [](auto& each) { return each.tokens.ids.empty(); })) {
      return write(row, {}, /*truncated=*/false);
    }
    check_labels(row, found);

    const List list{{.line = row.line, .row = row.row}, key_of_text(row.texts[0]), found.all};
    const bool is_one_pair = !row.lists_texts && row.texts.size() == 2;
    if (is_one_pair && takes_lists()) return gather(list);
    write_gathered();
    if (is_one_pair) return write_row(list, list.documents, ListPlace::kAlone);
    if (!takes_margins || !takes_lists()) return write_list(list);
    const auto write_one = [&](std::span<const Document> some) {
      write_list({list.origin, list.query, {some.begin(), some.end()}});
    };
    if (!found.for_each_positive(write_one)) no_positive_.add(row.line);
  }

  void check_labels(const TextExample& row, const Documents& found) const {
    if (all_.job.loss() == kMarginsLoss && takes_lists() && !found.have_scores &&
        found.positives < found.all.size()) {
      file_.refuse(
          row.line,
          "the row has negatives, but no scores for the margin-mse loss. Set label_column, "
          "or `loss: {}`",
          kPairwiseLoss);
    }
    for (const Document& each : found.all) {
      const float label = each.about.value;
      if (takes_lists() || !is_training_file() || (label >= 0 && label <= 1)) continue;
      file_.refuse(row.line,
                   "the label {} is not from 0 to 1, as the {} loss needs. For grades or a "
                   "teacher's scores, set `loss: {}` or `loss: {}`",
                   label, kPairwiseLoss, kListwiseLoss, kMarginsLoss);
    }
  }

  struct List {
    TextExample origin;
    uint64_t query = 0;
    std::vector<Document> documents;  // Their texts are no longer there.
  };

  // Where a file has a pair on each row, a query's rows are its list.
  void gather(const List& pair) {
    if (gathered_ && gathered_->query != pair.query) write_gathered();
    if (!gathered_) gathered_ = {pair.origin, pair.query, {}};
    gathered_->documents.push_back(pair.documents[0]);
    if (gathered_->documents.size() > kMostDocuments) {
      file_.refuse(pair.origin.line, "the query has over {} documents", kMostDocuments);
    }
  }

  void write_gathered() {
    if (!gathered_) return;
    starts_.add({gathered_->query, gathered_->origin.line});
    write_list(*std::exchange(gathered_, std::nullopt));
  }

  void write_list(const List& list) {
    const std::span<const Document> all = list.documents;
    if (!takes_lists() || !is_training_file()) {
      for (size_t i = 0; i < all.size(); ++i) {
        write_row(list, all.subspan(i, 1),
                  i + 1 == all.size() ? ListPlace::kLast : ListPlace::kWithin);
      }
      return;
    }
    if (all.size() == 1) return alone_.add(list.origin.line);
    if (std::ssize(all) > kMaxTextsPerRow) {
      file_.refuse(list.origin.line,
                   "the query has {} documents, and the {} loss trains on {} at most", all.size(),
                   all_.job.loss(), kMaxTextsPerRow);
    }
    write_row(list, all, ListPlace::kLast);
  }

  void write_row(const List& list, std::span<const Document> some, ListPlace place) {
    TextRowBuilder pairs(RowTexts::kSeveralPairs);
    for (const Document& each : some) {
      pairs.add(each.tokens, each.about);
      are_chances_ = are_chances_ && each.about.value >= 0 && each.about.value <= 1;
      labels_differ_ =
          labels_differ_ || each.about.value != first_label_.value_or(each.about.value);
      first_label_ = first_label_.value_or(each.about.value);
    }
    pairs.add({list.query, static_cast<float>(place)});
    write_texts(list.origin, pairs.example(), pairs.is_truncated(), list.query);
  }

  void require_queries_together() {
    const std::span<Start> starts = starts_.items();
    std::ranges::sort(starts);
    const auto same = std::ranges::adjacent_find(starts, {}, &Start::query);
    if (same == starts.end()) return;
    file_.refuse(
        same[1].line,
        "the query is on line {} too, with others between. The {} loss takes a query's rows "
        "as one list, so sort the file by query",
        describe_line(same[0].line), all_.job.loss());
  }

  void finish(Findings& findings) override {
    write_gathered();
    require_queries_together();
    documents_.finish(findings);
    if (all_.use.purpose == v1::PURPOSE_PREDICT) return;
    if (!labels_differ_ && (rows_written() > 0 || alone_.count() + no_positive_.count() > 0)) {
      bad_input(
          "{}: every document is as relevant as every other, so there is nothing to rank. Give the "
          "queries negatives, which `berth mine` finds, or check label_column",
          file_.name);
    }
    findings.skip(file_, alone_, "with only one document to rank");
    findings.skip(file_, no_positive_, "with no relevant document");
    if (!is_training_file())
      all_.summary.set_validation_lacks_loss(!takes_lists() && !are_chances_);
  }

  struct Start {
    uint64_t query;
    int64_t line;

    auto operator<=>(const Start&) const = default;
  };

  DocumentReader documents_{all_.job, file_};
  std::optional<List> gathered_;
  ScratchList<Start> starts_{all_.scratch_dir};
  LineTally alone_, no_positive_;
  std::optional<float> first_label_;
  bool labels_differ_ = false;
  bool are_chances_ = true;
};

}  // namespace

RerankingRow::RerankingRow(const Example& row)
    : documents(keyed_values(row, RowTexts::kSeveralPairs)),
      query(documents.back().key),
      place(static_cast<ListPlace>(documents.back().value)) {
  documents.pop_back();
}

void tokenize_for_reranking(const Tokenization& all) { encode_rows<RerankingEncoder>(all); }

}  // namespace berth
