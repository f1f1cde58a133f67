// One class for each text or pair of texts.

#include <fmt/format.h>

#include "engine/tasks/class_weights.h"
#include "engine/tasks/score/class_results.h"
#include "engine/tasks/score/classes.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

class ClassEncoder final : public RowEncoder {
  using RowEncoder::RowEncoder;

  void add(const TextExample& row) override {
    write_sequence(row, {.class_id = row.labels.empty() ? 0 : class_id(row)});
  }

  void finish(Findings& /*findings*/) override {
    if (!is_training_file() || all_.summary.labels_size() != 2 || !all_.use.is_reranker) return;
    bad_input(
        "the model's head is one logit, as a reranker's is, which two classes would replace. To "
        "train that logit on labels of 0 and 1, set `task: reranking`; for a classifier, `head: "
        "new`");
  }
};

class ClassObjective final : public WeightedObjective {
 public:
  using WeightedObjective::WeightedObjective;

 private:
  double terms_in_mean(const Batch& batch, int64_t /*labels*/) const override {
    double sum = 0;
    for (const BatchRow& row : batch.all) sum += weight_of(row.example.class_id);
    return sum;
  }

  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    return cross_entropy_op(device, with,
                            upload_each(device, batch.shape.rows, batch.rows, &Example::class_id));
  }
};

class ClassPredictor final : public Predictor {
 public:
  explicit ClassPredictor(const v1::PreparedJob& job) : choice_(job) {}

  std::optional<std::string> fields(const Prediction& row) override {
    const std::vector<float> scores = class_scores(row.values);
    const std::optional<int32_t> chosen = choice_.of(row.values, scores);
    return fmt::format(
        R"({}"label":{},"scores":{})",
        row.has_truth() ? fmt::format(R"("true_label":{},)", row.labels[row.example.class_id]) : "",
        chosen ? row.labels[*chosen] : "null", row.scores_by_label(scores));
  }
  std::string_view blank() const override { return R"("label":null,"scores":null)"; }

 private:
  ClassChoice choice_;
};

}  // namespace

const TaskDefinition kClassificationTask{
    .name = "classification",
    .keys = {"positive_label", "class_weights", "label_smoothing_factor", "stratify", "top_k",
             "threshold", "save_predictions"},
    .resolve = resolve_class_keys,
    .metrics =
        [](auto&) { return NameList{"accuracy", "f1", "matthews", kRocAuc, kAveragePrecision}; },
    .columns = [](auto&) { return ColumnNeeds{.kind = LabelKind::kClass}; },
    .tokenize = encode_rows<ClassEncoder>,
    .after_data = [](auto& given) { settle_class_weights(given.prepared); },
    .check_scores = check_class_scores,
    .head = Head::kSequence,
    .objective = construct<Objective, ClassObjective>,
    .scorer = make_class_scorer,
    .scoring_bytes = [](auto& job, auto&) { return confusion_bytes(job); },
    .scoring_disk_bytes = [](auto& job, auto&) { return ClassRanking::disk_bytes(job); },
    .predictor = construct<Predictor, ClassPredictor>,
    .architectures = {"ForSequenceClassification"},
    .problem_type = "single_label_classification",
    .inherited = {"threshold"}};

}  // namespace berth
