// Any number of classes for each text or pair of texts. A row's annotations are their ids.

#include <fmt/format.h>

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
  if (job.has_label_column() && !job.label_columns().empty()) {
    bad_key("label_columns", "takes the place of label_column; give only one");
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
    const int64_t labels = with.logits.cols;
    std::vector<float> wanted(batch.rows.size() * labels);
    for (int64_t row = 0; row < std::ssize(batch.rows); ++row) {
      for (const int32_t label : batch.rows[row].example.annotations)
        wanted[row * labels + label] = 1;
    }
    const Tensor targets =
        upload_vector(device, DType::kF32, with.logits.size(), std::move(wanted));
    return BinaryCrossEntropy{with.loss, with.d_logits, with.logits,
                              targets.view(0, with.logits.rows, labels), with.scale};
  }
};

// Whether the label is more likely than not.
bool is_on(float logit) { return logit > 0; }

class MultiLabelScorer final : public RowScorer {
 public:
  explicit MultiLabelScorer(const Scoring& scoring) : labels_(scoring.job.data().labels_size()) {}

 private:
  void add_row(const Example& example, std::span<const float> logits) override {
    std::vector<bool> wanted(labels_.size());
    for (const int32_t label : example.annotations) wanted[label] = true;
    bool exact = true;
    for (size_t label = 0; label < labels_.size(); ++label) {
      const double against = wanted[label] ? -logits[label] : logits[label];
      add_loss(std::max(against, 0.0) + std::log1p(std::exp(-std::abs(against))));
      labels_[label].add(wanted[label], is_on(logits[label]));
      all_.add(wanted[label], is_on(logits[label]));
      exact = exact && wanted[label] == is_on(logits[label]);
    }
    if (exact) exact_rows_ += 1;
  }

  void set_metrics(v1::Evaluation& result) override {
    double f1_sum = 0;
    for (const Counts& label : labels_) f1_sum += label.f1();
    auto& metrics = *result.mutable_metrics();
    metrics["accuracy"] = exact_rows_ / rows();
    metrics["f1"] = all_.f1();
    metrics["macro_f1"] = f1_sum / static_cast<double>(labels_.size());
  }

  std::vector<Counts> labels_;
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
    .prediction = {multi_label_fields, R"("labels":null,"scores":null)"},
    .architectures = {"ForSequenceClassification"},
    .problem_type = "multi_label_classification",
    .inherited = {"label_separator"}};

}  // namespace berth
