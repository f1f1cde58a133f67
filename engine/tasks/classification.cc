// One class for each text or pair of texts.

#include <fmt/format.h>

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

class ClassObjective final : public LogitsObjective {
  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    const Tensor classes = upload_each(device, batch.shape.rows, batch.rows, &Example::class_id);
    return CrossEntropy{with.loss, with.d_logits, with.logits, classes, with.scale};
  }
};

std::string class_fields(const Prediction& row) {
  const double total = log_sum_exp(row.values);
  return fmt::format(R"("label":{},"scores":{})", row.labels[best_of(row.values)],
                     row.scores([&](double logit) { return std::exp(logit - total); }));
}

}  // namespace

const TaskDefinition kClassificationTask{
    .name = "classification",
    .keys = {"positive_label"},
    .metrics =
        [](auto&) {
          return NameList{"accuracy", "f1", "matthews"};
        },
    .columns = [](auto&) { return ColumnNeeds{.kind = LabelKind::kClass}; },
    .tokenize = encode_rows<ClassEncoder>,
    .check_scores = check_positive_label,
    .head = Head::kSequence,
    .objective = construct<Objective, ClassObjective>,
    .scorer = make_class_scorer,
    .predictor =
        [](auto&) { return predict_each_row(class_fields, R"("label":null,"scores":null)"); },
    .architectures = {"ForSequenceClassification"},
    .problem_type = "single_label_classification"};

}  // namespace berth
