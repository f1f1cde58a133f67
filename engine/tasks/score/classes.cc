#include "engine/tasks/score/classes.h"

#include <optional>
#include <string>
#include <vector>

#include "engine/data/text.h"
#include "engine/models/config.h"
#include "engine/tasks/labels.h"
#include "engine/tasks/score/class_results.h"
#include "engine/tasks/score/numbering.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

std::optional<int32_t> class_named(const v1::DataSummary& data, const std::string& name) {
  return Classes(label_names(data), "the job's").find(name);
}

// Of two classes, the one that the data gives as that digit.
std::optional<int32_t> class_numbered(const v1::PreparedJob& job, int digit) {
  const v1::DataSummary& data = job.data();
  if (data.labels_by_position() || data.labels_are_declared()) {
    return job.job().labels_size() == 2 ? class_named(data, job.job().labels(digit)).value_or(digit)
                                        : digit;
  }
  const std::optional<int32_t> plain = class_named(data, std::to_string(digit));
  return plain ? plain : class_named(data, placeholder_label(digit));
}

// The class whose F1 is reported, unless that is the macro average.
std::optional<int32_t> positive_class(const v1::PreparedJob& job) {
  if (job.data().labels_size() != 2) return std::nullopt;
  if (!job.job().has_positive_label()) {
    return class_numbered(job, 0) ? class_numbered(job, 1) : std::nullopt;
  }
  const std::string& name = job.job().positive_label();
  const std::optional<int32_t> named = class_named(job.data(), name);
  if (named || (name != "0" && name != "1")) return named;
  return class_numbered(job, name == "1" ? 1 : 0);
}

class ClassScorer final : public RowScorer {
 public:
  explicit ClassScorer(const Scoring& scoring)
      : job_(scoring.job),
        choice_(job_),
        tally_(label_names(job_.data()), /*may_be_none=*/false),
        ranking_(scoring),
        numbering_(job_) {}

 private:
  void add_row(const Example& example, std::span<const float> output) override {
    const std::span<const float> logits = output.last(job_.data().labels_size());
    add_loss(cross_entropy(logits, example.class_id));
    const std::vector<float> scores = class_scores(logits);
    tally_.add(example.class_id, choice_.of(logits, scores).value());
    for (int32_t id = 0; id < std::ssize(scores) && ranking_.is_on(); ++id) {
      ranking_.add(id, scores[id], id == example.class_id);
    }
    numbering_.add(example.class_id, best_of(logits));
  }

  void set_metrics(v1::Evaluation& result) override {
    numbering_.finish();
    tally_.finish(result);
    const double correct = tally_.total().correct;
    auto& metrics = *result.mutable_metrics();
    metrics["accuracy"] = correct / rows();
    metrics["matthews"] = matthews(correct);

    const std::optional<int32_t> positive = positive_class(job_);
    metrics["f1"] = positive ? tally_.by_class()[*positive].f1() : macro_f1(tally_.by_class());
    result.set_f1_average(positive ? "binary" : "macro");
    if (positive) result.set_positive_label(job_.data().labels(*positive));
    if (ranking_.is_on()) set_ranking(positive, result);
  }

  void set_ranking(std::optional<int32_t> positive, v1::Evaluation& result) {
    const bool is_binary = result.classes_size() == 2;
    const std::vector<ClassRanking::Figures> classes = ranking_.finish(is_binary, result);
    auto& metrics = *result.mutable_metrics();
    // The other class's is the same, but for scores that have been rounded to 1.
    if (is_binary) metrics[kRocAuc] = classes[positive.value_or(1)].roc_auc;
    if (!positive) return;
    metrics[kAveragePrecision] = classes[*positive].average_precision;
    result.set_best_threshold(classes[*positive].best_threshold);
    result.set_best_f1(classes[*positive].best_f1);
  }

  // Gorodkin's form, for any number of classes. Rows of one class have nothing to correlate with,
  // whereas a model that gives one class to all is just as good as chance.
  double matthews(double correct) const {
    double by_chance = 0;
    double actual_spread = rows() * rows(), predicted_spread = rows() * rows();
    for (const Counts& each : tally_.by_class()) {
      by_chance += each.actual * each.predicted;
      actual_spread -= each.actual * each.actual;
      predicted_spread -= each.predicted * each.predicted;
    }
    if (actual_spread <= 0) return kNoScore;
    if (predicted_spread <= 0) return 0;
    return (correct * rows() - by_chance) / std::sqrt(actual_spread * predicted_spread);
  }

  const v1::PreparedJob& job_;
  ClassChoice choice_;
  ConfusionTally tally_;
  ClassRanking ranking_;
  NumberingCheck numbering_;
};

void check_class_threshold(const v1::PreparedJob& job, const std::vector<std::string>& names) {
  const int count = job.job().threshold_size();
  if (count > 1) bad_key("threshold", "takes one number, unless task is multi-label");
  if (count == 1 && names.size() == 2 && !positive_class(job)) {
    bad_key("threshold", "is the least score of one class; say with positive_label which of {}",
            excerpts(names));
  }
  if (count == 1 && names.size() > 2 && job.purpose() != v1::PURPOSE_PREDICT) {
    bad_key("threshold",
            "leaves a row with no class if there are over two, and so is only for `berth predict`");
  }
}

}  // namespace

std::vector<float> class_scores(std::span<const float> logits) {
  const double total = log_sum_exp(logits);
  std::vector<float> scores(logits.size());
  std::ranges::transform(logits, scores.begin(),
                         [&](double logit) { return static_cast<float>(std::exp(logit - total)); });
  return scores;
}

ClassChoice::ClassChoice(const v1::PreparedJob& job) : positive_(positive_class(job)) {
  if (!job.job().threshold().empty()) threshold_ = static_cast<float>(job.job().threshold(0));
}

std::optional<int32_t> ClassChoice::of(std::span<const float> logits,
                                       std::span<const float> scores) const {
  const int32_t best = best_of(logits);
  if (!threshold_) return best;
  if (positive_) return scores[*positive_] >= *threshold_ ? *positive_ : 1 - *positive_;
  return scores[best] >= *threshold_ ? std::optional(best) : std::nullopt;
}

std::unique_ptr<Scorer> make_class_scorer(const Scoring& scoring) {
  return std::make_unique<ClassScorer>(scoring);
}

void check_ranked_metric(const v1::PreparedJob& job) {
  const std::string& metric = job.job().metric_for_best_model();
  const int classes = job.data().labels_size();
  if ((metric != kRocAuc && metric != kAveragePrecision) || classes <= kMostRankedClasses) return;
  bad_key("metric_for_best_model", "is {}, which is for at most {} classes, but there are {}",
          metric, kMostRankedClasses, classes);
}

void check_class_scores(const v1::PreparedJob& job) {
  const v1::DataSummary& data = job.data();
  const std::vector<std::string> names = label_names(data);
  const std::optional<int32_t> positive = positive_class(job);
  if (job.job().has_positive_label() && !positive) {
    if (names.size() != 2) {
      bad_key("positive_label",
              "is for two classes, but there are {}, and their F1 is the macro average; remove it",
              names.size());
    }
    bad_key("positive_label", "is {}, but the classes are {}", excerpt(job.job().positive_label()),
            excerpts(names));
  }
  check_class_threshold(job, names);
  check_ranked_metric(job);
  if (positive && job.job().metric_for_best_model() == "f1" && data.validation_rows() > 0 &&
      data.validation_label_counts(*positive) == 0) {
    bad_key("metric_for_best_model",
            "is f1, which is that of the class {}, but no validation row has it. Choose loss, or "
            "validate on other rows",
            excerpt(names[*positive]));
  }
}

}  // namespace berth
