// Any number of classes for each text or pair of texts. A row's annotations are their ids.

#include <fmt/format.h>

#include "engine/tasks/class_weights.h"
#include "engine/tasks/score/class_results.h"
#include "engine/tasks/score/classes.h"
#include "engine/tasks/score/numbering.h"
#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

void resolve_multi_label(v1::JobSpec& job) {
  resolve_class_keys(job);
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

class MultiLabelObjective final : public WeightedObjective {
 public:
  using WeightedObjective::WeightedObjective;

 private:
  double terms_in_mean(const Batch& batch, int64_t labels) const override {
    return batch.rows * labels;
  }

  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    const Tensor targets = device.arena().like(with.logits);
    upload_rows(device, targets, [&](int64_t row, std::span<float> wanted) {
      for (const int32_t label : batch.rows[row].example.annotations) wanted[label] = 1;
    });
    return BinaryCrossEntropy{with.loss, with.d_logits, with.logits,
                              targets,   with.scale,    upload_weights(device)};
  }
};

float label_score(double logit) { return static_cast<float>(1 / (1 + std::exp(-logit))); }

// With no threshold, whether the label is more likely than not.
bool is_on(const v1::JobSpec& job, size_t label, float logit) {
  if (job.threshold().empty()) return logit > 0;
  const double least = job.threshold(job.threshold_size() == 1 ? 0 : static_cast<int>(label));
  return label_score(logit) >= static_cast<float>(least);
}

void check_label_scores(const v1::PreparedJob& job) {
  check_ranked_metric(job);
  const int count = job.job().threshold_size();
  if (count <= 1 || count == job.data().labels_size()) return;
  bad_key("threshold", "has {} numbers, but there are {} labels: give one for all, or one for each",
          count, job.data().labels_size());
}

class MultiLabelScorer final : public RowScorer {
 public:
  explicit MultiLabelScorer(const Scoring& scoring)
      : job_(scoring.job),
        labels_(job_.data().labels_size()),
        ranking_(scoring),
        numbering_(job_) {}

 private:
  void add_row(const Example& example, std::span<const float> logits) override {
    std::vector<bool> wanted(labels_.size()), chosen(labels_.size());
    for (const int32_t label : example.annotations) wanted[label] = true;
    for (int32_t label = 0; label < std::ssize(labels_); ++label) {
      chosen[label] = is_on(job_.job(), label, logits[label]);
      add_loss(binary_cross_entropy(logits[label], wanted[label] ? 1 : 0));
      labels_[label].add(wanted[label], chosen[label]);
      all_.add(wanted[label], chosen[label]);
      ranking_.add(label, label_score(logits[label]), wanted[label]);
    }
    if (wanted == chosen) exact_rows_ += 1;
    if (numbering_.is_on()) check_numbering(example.annotations, chosen);
  }

  // A label that is missed may have been taken for any that is predicted wrongly.
  void check_numbering(std::span<const int32_t> given, const std::vector<bool>& chosen) {
    for (int32_t predicted = 0; predicted < std::ssize(chosen); ++predicted) {
      if (!chosen[predicted]) continue;
      const bool is_right = std::ranges::count(given, predicted) > 0;
      for (const int32_t label : given) {
        if (is_right ? label == predicted : !chosen[label]) numbering_.add(label, predicted);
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
    for (int id = 0; id < std::ssize(labels_); ++id) {
      add_class_result(job_.data().labels(id), labels_[id], result);
    }
    if (!ranking_.is_on()) return;
    ranking_.finish(/*with_thresholds=*/true, result);
    const ClassRanking::Figures pooled = ranking_.pooled();
    result.set_best_threshold(pooled.best_threshold);
    result.set_best_f1(pooled.best_f1);
  }

  const v1::PreparedJob& job_;
  std::vector<Counts> labels_;
  ClassRanking ranking_;
  NumberingCheck numbering_;
  Counts all_;
  double exact_rows_ = 0;
};

std::string multi_label_fields(const Prediction& row) {
  std::vector<std::string_view> chosen, wanted;
  std::vector<float> scores;
  for (size_t i = 0; i < row.labels.size(); ++i) {
    if (is_on(row.job.job(), i, row.values[i])) chosen.emplace_back(row.labels[i]);
    scores.push_back(label_score(row.values[i]));
  }
  for (const int32_t label : row.example.annotations) wanted.emplace_back(row.labels[label]);
  return fmt::format(
      R"({}"labels":[{}],"scores":{})",
      row.has_truth() ? fmt::format(R"("true_labels":[{}],)", fmt::join(wanted, ",")) : "",
      fmt::join(chosen, ","), row.scores_by_label(scores));
}

}  // namespace

const TaskDefinition kMultiLabelTask{
    .name = "multi-label",
    .keys = {"label_separator", "label_columns", "empty_labels", "class_weights", "stratify",
             "top_k", "threshold", "save_predictions"},
    .resolve = resolve_multi_label,
    .metrics =
        [](auto&) { return NameList{"f1", "macro_f1", "accuracy", kRocAuc, kAveragePrecision}; },
    .columns = [](auto&) { return ColumnNeeds{.kind = LabelKind::kClassList}; },
    .tokenize = encode_rows<MultiLabelEncoder>,
    .after_data = [](auto& given) { settle_class_weights(given.prepared); },
    .check_scores = check_label_scores,
    .head = Head::kSequence,
    .objective = construct<Objective, MultiLabelObjective>,
    .scorer = construct<Scorer, MultiLabelScorer>,
    .scoring_disk_bytes = [](auto& job, auto&) { return ClassRanking::disk_bytes(job); },
    .predictor =
        [](auto&) {
          return predict_each_row(multi_label_fields, R"("labels":null,"scores":null)");
        },
    .architectures = {"ForSequenceClassification"},
    .problem_type = "multi_label_classification",
    .inherited = {"label_separator", "threshold"}};

}  // namespace berth
