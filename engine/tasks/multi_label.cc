// Any number of classes for each text or pair of texts. A row's annotations are their ids.

#include <fmt/format.h>

#include "engine/tasks/score/numbering.h"
#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

void resolve_multi_label(v1::JobSpec& job) {
  if (!job.has_label_separator()) job.set_label_separator(",");
  if (job.has_empty_labels()) {
    job.set_empty_labels(
        choose("empty_labels", job.empty_labels(), {.supported = {"none", "skip"}}));
  }
}

class MultiLabelEncoder final : public RowEncoder {
  using RowEncoder::RowEncoder;

  void add(const TextExample& row) override {
    std::vector<int32_t> ids;
    ids.reserve(row.labels.size());
    for (size_t i = 0; i < row.labels.size(); ++i) ids.push_back(class_id(row, i));
    std::ranges::sort(ids);
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    write_sequence(row, {.annotations = ids});
  }
};

class MultiLabelObjective final : public LogitsObjective {
  int64_t terms_in_mean(const Batch& batch, int64_t labels) const override {
    return batch.rows * labels;
  }

  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    const Tensor targets = device.arena().like(with.logits);
    upload_rows(device, targets, [&](int64_t row, std::span<float> wanted) {
      for (const int32_t label : batch.rows[row].example.annotations) wanted[label] = 1;
    });
    return BinaryCrossEntropy{with.loss, with.d_logits, with.logits, targets, with.scale};
  }
};

// Whether the label is more likely than not.
bool is_on(float logit) { return logit > 0; }

class MultiLabelScorer final : public RowScorer {
 public:
  explicit MultiLabelScorer(const Scoring& scoring)
      : labels_(scoring.job.data().labels_size()), numbering_(scoring.job) {}

 private:
  void add_row(const Example& example, std::span<const float> logits) override {
    std::vector<bool> wanted(labels_.size());
    for (const int32_t label : example.annotations) wanted[label] = true;
    bool exact = true;
    for (size_t label = 0; label < labels_.size(); ++label) {
      add_loss(binary_cross_entropy(logits[label], wanted[label] ? 1 : 0));
      labels_[label].add(wanted[label], is_on(logits[label]));
      all_.add(wanted[label], is_on(logits[label]));
      exact = exact && wanted[label] == is_on(logits[label]);
    }
    if (exact) exact_rows_ += 1;
    if (numbering_.is_on()) check_numbering(example.annotations, logits);
  }

  // A label that is missed may have been taken for any that is predicted wrongly.
  void check_numbering(std::span<const int32_t> given, std::span<const float> logits) {
    for (int32_t predicted = 0; predicted < std::ssize(logits); ++predicted) {
      if (!is_on(logits[predicted])) continue;
      const bool is_right = std::ranges::count(given, predicted) > 0;
      for (const int32_t label : given) {
        if (is_right ? label == predicted : !is_on(logits[label])) numbering_.add(label, predicted);
      }
    }
  }

  void set_metrics(v1::Evaluation& result) override {
    numbering_.finish();
    auto& metrics = *result.mutable_metrics();
    metrics["accuracy"] = exact_rows_ / rows();
    metrics["f1"] = all_.f1();
    metrics["macro_f1"] = macro_f1(labels_);
    result.set_f1_average("micro");
  }

  std::vector<Counts> labels_;
  NumberingCheck numbering_;
  Counts all_;
  double exact_rows_ = 0;
};

std::string multi_label_fields(const Prediction& row) {
  std::vector<std::string_view> chosen;
  for (size_t i = 0; i < row.labels.size(); ++i) {
    if (is_on(row.values[i])) chosen.emplace_back(row.labels[i]);
  }
  return fmt::format(R"("labels":[{}],"scores":{})", fmt::join(chosen, ","),
                     row.scores([](double logit) { return 1 / (1 + std::exp(-logit)); }));
}

}  // namespace

const TaskDefinition kMultiLabelTask{
    .name = "multi-label",
    .keys = {"label_separator", "label_columns", "empty_labels"},
    .resolve = resolve_multi_label,
    .metrics =
        [](auto&) {
          return NameList{"f1", "macro_f1", "accuracy"};
        },
    .columns = [](auto&) { return ColumnNeeds{.kind = LabelKind::kClassList}; },
    .tokenize = encode_rows<MultiLabelEncoder>,
    .head = Head::kSequence,
    .objective = construct<Objective, MultiLabelObjective>,
    .scorer = construct<Scorer, MultiLabelScorer>,
    .predictor =
        [](auto&) {
          return predict_each_row(multi_label_fields, R"("labels":null,"scores":null)");
        },
    .architectures = {"ForSequenceClassification"},
    .problem_type = "multi_label_classification",
    .inherited = {"label_separator"}};

}  // namespace berth
