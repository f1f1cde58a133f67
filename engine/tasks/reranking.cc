// One logit for each pair of a query and a document, by which a query's documents are ranked.

#include <fmt/format.h>

#include "engine/tasks/cross_encoder.h"
#include "engine/tasks/reranking_rows.h"
#include "engine/tasks/score/reranked.h"
#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

void resolve_reranking(v1::JobSpec& job) {
  job.set_loss(
      choose_loss_named(job.loss(), {.supported = {kPairwiseLoss, kMarginsLoss, kListwiseLoss},
                                     .aliases = {{"bce", kPairwiseLoss},
                                                 {"BinaryCrossEntropyLoss", kPairwiseLoss},
                                                 {"MarginMSELoss", kMarginsLoss},
                                                 {"listwise", kListwiseLoss},
                                                 {"ListNetLoss", kListwiseLoss}}}));
}

ColumnNeeds reranking_columns(const v1::JobSpec& job) {
  using Label = ColumnNeeds::Label;
  return {.texts = ColumnNeeds::Texts::kPairOrMore,
          .label = job.loss() == kMarginsLoss ? Label::kRequired : Label::kOptional,
          .kind = LabelKind::kScores,
          .reads_texts_together = true};
}

// What to plan for if there is no file.
void assume_lists(const Preparation& given) {
  const v1::JobSpec& job = given.prepared.job();
  given.prepared.mutable_data()->set_texts_per_row(
      job.loss() == kPairwiseLoss ? 1 : std::max(2, job.text_columns_size() - 1));
}

void configure_reranking(const v1::PreparedJob& job, ModelConfig& config) {
  config.labels = {placeholder_label(0)};
  config.row_texts = RowTexts::kSeveralPairs;
  config.loss_ignores_shifts = job.job().loss() != kPairwiseLoss;
}

// ListNet's targets.
void take_softmax(std::span<float> labels) {
  const double total = log_sum_exp(labels);
  for (float& label : labels) label = static_cast<float>(std::exp(label - total));
}

class RerankingObjective final : public LogitsObjective {
 public:
  explicit RerankingObjective(const v1::PreparedJob& job) : job_(job), loss_(job.job().loss()) {}

 private:
  std::vector<int32_t> made_up_annotations(int32_t tokens) const override {
    return made_up_texts(tokens, job_.data().texts_per_row(), RowTexts::kSeveralPairs);
  }

  double terms_in_mean(const Batch& batch, int64_t /*labels*/) const override {
    if (loss_ != kMarginsLoss) return batch.rows;
    int64_t negatives = 0;
    for (const BatchRow& row : batch.all) negatives += std::ssize(row.example.text_ends()) - 1;
    return negatives;
  }

  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    TextLists lists(batch.rows, RowTexts::kSeveralPairs, /*first_text=*/0);
    for (size_t i = 0; loss_ == kListwiseLoss && i < batch.rows.size(); ++i) {
      const int32_t first = lists.offsets[i];
      take_softmax(std::span(lists.labels).subspan(first, lists.offsets[i + 1] - first));
    }
    const Tensor labels = lists.upload_labels(device, with.logits.rows);
    if (loss_ == kPairwiseLoss) {
      return BinaryCrossEntropy{with.loss, with.d_logits, with.logits, labels, with.scale};
    }
    const Tensor offsets = lists.upload_offsets(device, batch.shape.rows);
    if (loss_ == kListwiseLoss) {
      return ListCrossEntropy{with.loss, with.d_logits, with.logits, labels, offsets, with.scale};
    }
    return MarginLoss{with.loss, with.d_logits, with.logits, labels, offsets, 0, with.scale};
  }

  // A teacher's margins have no natural size.
  double loss_limit(const TokenFile& rows, int64_t /*classes*/) const override {
    return loss_ == kMarginsLoss ? std::numeric_limits<double>::max()
                                 : Objective::loss_limit(rows, job_.data().texts_per_row());
  }

  const v1::PreparedJob& job_;
  const std::string& loss_;
};

class RerankingScorer final : public RowScorer {
 public:
  explicit RerankingScorer(const Scoring& scoring)
      : loss_(scoring.job.job().loss()),
        has_loss_(scoring.is_sample || !scoring.job.data().validation_lacks_loss()),
        lists_(scoring.scratch_dir) {}

 private:
  void add_row(const Example& example, std::span<const float> logits) override {
    const RerankingRow row(example);
    for (size_t i = 0; i < logits.size(); ++i) {
      lists_.add(row.query, row.documents[i], text_hash(example, static_cast<int64_t>(i)),
                 logits[i]);
      labels_.push_back(row.documents[i].value);
      logits_.push_back(logits[i]);
    }
    if (loss_ != kPairwiseLoss && row.place == ListPlace::kWithin) return;
    if (has_loss_) add_loss_of_list();
    labels_.clear();
    logits_.clear();
  }

  void add_loss_of_list() {
    if (loss_ == kPairwiseLoss) {
      add_loss(binary_cross_entropy(logits_[0], labels_[0]));
    } else if (loss_ == kMarginsLoss) {
      for (size_t i = 1; i < logits_.size(); ++i) {
        add_loss(std::pow(double{logits_[0]} - logits_[i] - labels_[0] + labels_[i], 2));
      }
    } else if (logits_.size() > 1) {
      take_softmax(labels_);
      add_loss(log_sum_exp(logits_) - dot_product(labels_, logits_));
    }
  }

  void set_metrics(v1::Evaluation& result) override { lists_.finish(result); }

  const std::string& loss_;
  bool has_loss_;
  RerankedLists lists_;
  std::vector<float> labels_, logits_;  // Of the list so far.
};

class RerankingPredictor final : public Predictor {
 public:
  explicit RerankingPredictor(const v1::PreparedJob& job) : activation_(score_activation(job)) {}

  std::optional<std::string> fields(const Prediction& next) override {
    const float score = activation_(next.values[0]);
    const ListPlace place = RerankingRow(next.example).place;
    if (place == ListPlace::kAlone) return fmt::format(R"("score":{})", score);
    scores_.push_back(score);
    if (place == ListPlace::kWithin) return std::nullopt;
    return fmt::format(R"("scores":[{}])", fmt::join(std::exchange(scores_, {}), ","));
  }
  std::string_view blank() const override { return R"("score":null)"; }

 private:
  ScoreActivation activation_;
  std::vector<float> scores_;
};

}  // namespace

const TaskDefinition kRerankingTask{
    .name = "reranking",
    .alias = "rerank",
    .keys = {"loss", "label_columns"},
    .resolve = resolve_reranking,
    .metrics = [](auto&) { return NameList(kRerankingMetrics.begin(), kRerankingMetrics.end()); },
    .columns = reranking_columns,
    .tokenize = tokenize_for_reranking,
    .before_data = assume_lists,
    // Its rows have been checked as they were read.
    .check_training = [](auto&, auto&) {},
    .head = Head::kSequence,
    .configure = configure_reranking,
    .objective = construct<Objective, RerankingObjective>,
    .scorer = construct<Scorer, RerankingScorer>,
    .is_scored_untrained = [](auto&) { return true; },
    .predictor = construct<Predictor, RerankingPredictor>,
    // Regression comes before it in kTasks, and so is taken for a folder with one output.
    .architectures = {"ForSequenceClassification"},
    .inherited = {"loss"},
    .only_to_evaluate = {"loss"}};

}  // namespace berth
