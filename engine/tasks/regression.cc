// One number for each text or pair of texts.

#include <fmt/format.h>

#include "engine/data/scores.h"
#include "engine/tasks/cross_encoder.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

class ScoreEncoder final : public RowEncoder {
  using RowEncoder::RowEncoder;

  void add(const TextExample& row) override {
    const float score = row.labels.empty() ? 0 : scores_.read(row.line, row.labels[0]);
    only_verdicts_ &= score == 0 || score == 1;
    write_sequence(row, {.score = score});
  }

  void finish(Findings& /*findings*/) override {
    scores_.finish();
    if (!is_training_file() || !only_verdicts_ || !all_.use.is_reranker) return;
    bad_input(
        "{} has only the labels 0 and 1, and the model's one output is a reranker's logit, which "
        "regression would pull to those values by squared error. For binary cross-entropy on it, "
        "set `task: reranking`; for squared error, `head: keep`",
        file_.name);
  }

  bool only_verdicts_ = true;
  ScoreReader scores_{
      all_.job,
      file_,
      {"regression needs a number such as 3.5, with no unit and no mark between thousands"}};
};

class RegressionObjective final : public LogitsObjective {
 public:
  explicit RegressionObjective(const v1::PreparedJob& job) : activation_(score_activation(job)) {}

  std::vector<RowOutput> infer(const Model& model, const MicroBatch& batch) const override {
    std::vector<RowOutput> outputs = LogitsObjective::infer(model, batch);
    for (RowOutput& output : outputs) output[0] = activation_(output[0]);
    return outputs;
  }

 private:
  // Errors of three times the scores' own size, or of two where a new head's noise outweighs those.
  double loss_limit(const TokenFile& rows, int64_t /*classes*/) const override {
    double squares = 0;
    for (int64_t row = 0; row < rows.rows(); ++row) squares += std::pow(rows.row(row).score, 2);
    return std::max(4.0, 9 * squares / static_cast<double>(rows.rows()));
  }

  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    const Tensor scores = upload_each(device, batch.shape.rows, batch.rows, &Example::score);
    return SquaredError{with.loss, with.d_logits, with.logits, scores, with.scale};
  }

  ScoreActivation activation_;
};

class RegressionScorer final : public RowScorer {
 public:
  explicit RegressionScorer(const Scoring& scoring) : correlation_(scoring.scratch_dir) {}

 private:
  void add_row(const Example& example, std::span<const float> logits) override {
    add_loss(std::pow(double{logits[0]} - example.score, 2));
    correlation_.add(logits[0], example.score);
  }

  void set_metrics(v1::Evaluation& result) override { correlation_.finish(result); }

  Correlation correlation_;
};

std::string score_field(const Prediction& row) {
  return fmt::format(R"({}"score":{})",
                     row.has_truth() ? fmt::format(R"("true_score":{},)", row.example.score) : "",
                     row.values[0]);
}

}  // namespace

const TaskDefinition kRegressionTask{
    .name = "regression",
    .keys = {"save_predictions"},
    .metrics = [](auto&) { return NameList{"pearson", "spearman"}; },
    .columns = [](auto&) { return ColumnNeeds{.kind = LabelKind::kScore}; },
    .tokenize = encode_rows<ScoreEncoder>,
    .head = Head::kSequence,
    .configure = [](auto&, ModelConfig& config) { config.labels = {placeholder_label(0)}; },
    .objective = construct<Objective, RegressionObjective>,
    .scorer = construct<Scorer, RegressionScorer>,
    .predictor = [](auto&) { return predict_each_row(score_field, R"("score":null)"); },
    .architectures = {"ForSequenceClassification"},
    .problem_type = "regression"};

}  // namespace berth
